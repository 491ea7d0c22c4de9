"""What the keys of jobs must know of a published checkpoint, which may not have been fetched yet."""

import logging
from contextlib import suppress
from pathlib import Path

from plmflow.core.errors import PlmflowError
from plmflow.core.locations import resolve
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.files import CONFIG, WEIGHTS, read_config
from plmflow.pipeline.study import recall

log = logging.getLogger(__name__)


def checkpoint_sources(name: str) -> list[str]:
    """List what to watch for changes, in case the name is a folder's. Two files are enough for most checkpoints."""
    if not name:
        return []
    folder = Path(resolve(name, Path()))
    needs_more = bool(recall(str(folder))) and not folder.exists()
    with suppress(PlmflowError):
        if (folder / CONFIG).is_file():
            config = read_config(folder)
            needs_more = bool(config.vocabulary) or config.untied_head or not (folder / WEIGHTS).exists()
    return [*(resolve(f"{name}/{file}", Path()) for file in (CONFIG, WEIGHTS)), *[str(folder)] * needs_more]


def framing_mark(name: str, length: int) -> list[str]:
    """Return a key's part that retires a perplexity which 0.3.0 may have measured on crops that the model never met."""
    has_met_them = any(kind in name.lower() and length >= of.shortest_cut_crop for kind, of in ARCHITECTURES.items())
    return ["framed as it expects"] if name and not has_met_them else []


def caveat_on(*published: str) -> dict[str, str]:
    """Warn that what these checkpoints saw is unknown, and return that as a result's `caveat`. Empty names are none."""
    if not (names := " and ".join(filter(None, published))):
        return {}
    caveat = (
        f"The training data of the published weights {names} is unknown to plmflow. "
        "A protein that counts as unseen here may have been seen there."
    )
    log.warning("%s", caveat)
    return {"caveat": caveat}
