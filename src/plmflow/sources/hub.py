"""Fetching the files at an `hf://` address from the Hugging Face hub."""

import re
from pathlib import Path

from plmflow.core.errors import InputError, PlmflowError, first_line
from plmflow.core.locations import HUB_FILES, in_natural_order


def fetch_from_hub(location: str, folder: Path) -> list[Path]:
    # The hub's client is slow to import.
    from huggingface_hub import HfApi, errors

    address = HUB_FILES.fullmatch(location)
    assert address, "the config has checked it"
    hub, repository, revision, pattern = HfApi(), *address.group("repository", "revision", "path")
    kind = "dataset" if address["kind"] else "model"
    try:
        # `snapshot_download` would pass a folder that is half there for the whole, when it cannot reach the hub.
        listed = hub.list_repo_files(repository, repo_type=kind, revision=revision) if "*" in pattern else [pattern]
        names = sorted(filter(_as_expression(pattern).fullmatch, listed), key=in_natural_order)
        for name in names:
            hub.hf_hub_download(repository, name, repo_type=kind, revision=revision, local_dir=folder)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError) as error:
        remedy = "Check the address. For a gated or private data set, run 'hf auth login' first."
        raise InputError(location, f"the hub does not give it ({first_line(error)})", remedy) from None
    # The hub's client raises its own errors and those of whichever HTTP library it uses.
    except Exception as error:
        remedy = "Check the network, then run the command again: files that have arrived are kept."
        raise PlmflowError(location, f"the hub did not answer ({first_line(error)})", remedy) from None
    if not names:
        raise InputError(location, "no file matches it", f"That revision has files such as {', '.join(listed[-3:])}.")
    return [folder / name for name in names]


def page_of(location: str) -> str:
    """Return an address that answers if the hub has this revision. Any other location is returned as it is."""
    if not (address := HUB_FILES.fullmatch(location)):
        return location
    from huggingface_hub.constants import ENDPOINT

    return f"{ENDPOINT}/api/{address['kind'] or 'models/'}{address['repository']}/revision/{address['revision']}"


def _as_expression(pattern: str) -> re.Pattern[str]:
    """As on a disk, one star stays within a folder, and two go through any number of folders."""
    stars = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    return re.compile("".join(stars.get(part) or re.escape(part) for part in re.split(r"(\*\*/?|\*)", pattern)))
