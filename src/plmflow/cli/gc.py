"""`plmflow gc`."""

import logging
import shutil
from argparse import Namespace
from pathlib import Path

from humanfriendly import format_size

from plmflow.cli.tables import print_table
from plmflow.core import paths
from plmflow.ops.activity import require_quiet
from plmflow.ops.garbage import find_garbage
from plmflow.study import load_plan

log = logging.getLogger(__name__)

_BEFORE_DELETING_RUNS = (
    "--delete --runs deletes them, for good. To keep one that was begun with --config or --configfile, "
    f"first put its settings in {paths.CONFIG}."
)


def run(arguments: Namespace) -> None:
    plan = load_plan()
    if arguments.delete:
        require_quiet()
    sizes = {garbage: garbage.size for garbage in find_garbage(plan)}
    print_table(["kind", "bytes", "path"], [(garbage.kind, size, garbage.path) for garbage, size in sizes.items()])
    for garbage in (garbage for garbage in sizes if garbage.about):
        log.info("%s is of %s", garbage.path, garbage.about)
    runs = sum(size for garbage, size in sizes.items() if garbage.kind == "run")
    cheap = sum(sizes.values()) - runs
    for garbage in sizes if arguments.delete else ():
        if (garbage.kind != "run" or arguments.runs) and garbage.path.exists():
            _delete(garbage.path)
    log.info(
        "%s of corpora and drafts: %s", format_size(cheap), "deleted" if arguments.delete else "--delete deletes them"
    )
    if runs:
        outcome = "deleted" if arguments.delete and arguments.runs else _BEFORE_DELETING_RUNS
        log.info("%s of runs with other settings: %s", format_size(runs), outcome)


def _delete(path: Path) -> None:
    if path.is_file():
        path.unlink()
        return
    # Renamed first, so that an interruption leaves no half of a folder under a name that means finished.
    shutil.rmtree(path.rename(path.with_name(f".{path.name}.deleted.partial")))
