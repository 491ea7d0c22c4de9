"""The files in a run's folder."""

import json
from pathlib import Path

MANIFEST = "run.json"
STATE = "state.safetensors"
CHECKPOINT = "checkpoint"
SNAPSHOTS = "snapshots"
METRICS = "metrics.jsonl"


def saved_step_in(folder: Path) -> int | None:
    """From the header of the run's state, which needs no torch."""
    try:
        with (folder / STATE).open("rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 100 << 20)))
        return int(json.loads(header["__metadata__"]["plmflow"])["step"])
    except (OSError, KeyError, ValueError):
        return None
