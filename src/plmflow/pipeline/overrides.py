"""The settings that the last run was given with `--config` or `--configfile`, which every command then sees."""

import json
import logging

from plmflow.core import paths
from plmflow.core.documents import Document, read_document, update_document
from plmflow.core.settings import Change, SettingsFile, leaves

log = logging.getLogger(__name__)


def remember_overrides(overrides: Document) -> None:
    """Store each overriding value beside the one that the config file has."""
    if not overrides:
        paths.OVERRIDES.unlink(missing_ok=True)
        return
    in_file = leaves(SettingsFile.read(paths.CONFIG).values)
    # Snakemake reads 2015-12-09 as a date.
    given = leaves(json.loads(json.dumps(overrides, default=str)))
    settings = [{"keys": keys, "value": value, "in_file": in_file.get(keys)} for keys, value in given.items()]
    update_document(paths.OVERRIDES, "overrides", {"settings": settings})


def recall_overrides(file: SettingsFile) -> Document:
    """Return the last run's overrides, except those whose key has since been edited in the config file."""
    stored = read_document(paths.OVERRIDES, "overrides")["settings"] if paths.OVERRIDES.exists() else []
    in_file = leaves(file.values)
    kept = [of for of in stored if in_file.get(tuple(of["keys"])) == of["in_file"]]
    if kept:
        listed = ", ".join(f"{'.'.join(of['keys'])}={json.dumps(of['value'])}" for of in kept)
        log.info(
            "with the last run's --config: %s. Plain snakemake, or deleting %s, ends that", listed, paths.OVERRIDES
        )
    return SettingsFile(file.path).changed(Change(tuple(of["keys"]), of["value"], ()) for of in kept).values
