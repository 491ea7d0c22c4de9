"""The files in a run's folder."""

import json
import logging
from contextlib import suppress
from pathlib import Path

from plmflow.core.checksums import checked, problem_of

log = logging.getLogger(__name__)

MANIFEST = "run.json"
STATE = "state.safetensors"
PREVIOUS_STATE = "state.previous.safetensors"
CHECKPOINT = "checkpoint"
SNAPSHOTS = "snapshots"
METRICS = "metrics.jsonl"


def keep_as_previous(folder: Path) -> None:
    """Before a save replaces the state. A second name costs no copying; a file system may have none to give."""
    (folder / PREVIOUS_STATE).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / PREVIOUS_STATE).hardlink_to(folder / STATE)


def can_fall_back(folder: Path) -> bool:
    return not problem_of(folder / PREVIOUS_STATE)


def settle_state(folder: Path, parent: Path | None) -> None:
    """Check the state that a job will start from. A damaged one gives way to the save before it."""
    if (problem := problem_of(folder / STATE)) and can_fall_back(folder):
        (folder / PREVIOUS_STATE).replace(folder / STATE)
        log.warning(
            "%s is damaged (%s), so the run goes on from step %s", folder / STATE, problem, saved_step_in(folder)
        )
    if (folder / STATE).exists():
        checked(folder / STATE)
    elif parent:
        checked(parent / STATE)


def saved_step_in(folder: Path) -> int | None:
    """From the header of the run's state, which needs no torch."""
    try:
        with (folder / STATE).open("rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 100 << 20)))
        return int(json.loads(header["__metadata__"]["plmflow"])["step"])
    except (OSError, KeyError, ValueError):
        return None
