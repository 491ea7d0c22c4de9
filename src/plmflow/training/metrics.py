"""A line of numbers for each step, with no gap and no repeat however often the run is resumed."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

from plmflow.core.checksums import checked
from plmflow.training.run import METRICS

Row = dict[str, float | None]

# A step's line must be on disk before its save begins. So it ends with a field of fixed width, filled in afterwards.
_LINE_END = b"%9.3f}\n"


def read_metrics(folder: Path) -> Iterator[Row]:
    """Read a run's metrics. A missing file gives none, since a run is worth far more than its curves."""
    if (folder / METRICS).exists():
        with checked(folder / METRICS).open("rb") as file:
            yield from filter(None, map(row_in, file))


def row_in(line: bytes) -> Row | None:
    """Parse a line, or return None if it is unfinished or damaged."""
    try:
        row: Row = json.loads(line)
        return (
            row if line.endswith(b"\n") and all(isinstance(row[key], int | float) for key in ("step", "loss")) else None
        )
    except (ValueError, KeyError, TypeError):
        return None


def spent_in(folder: Path, steps: int | None = None) -> Row:
    """Add up a run's totals. One is None if a step did not record it, or if some of the `steps` are missing."""
    totals: Row = {"tokens": 0, "flops": 0}
    rows = 0
    for row in read_metrics(folder):
        rows += 1
        for name, total in totals.items():
            totals[name] = None if total is None or (value := row.get(name)) is None else total + value
    return totals if rows and steps in (None, rows) else dict.fromkeys(totals)


def curves_of(folders: Sequence[Path], points: int = 100) -> dict[str, list[list[float]]]:
    """Return lists of [step, value] for the loss, as means over equal stretches, and for validation perplexity."""
    losses, perplexities = [], []
    for row in (row for folder in folders if folder.exists() for row in read_metrics(folder)):
        losses.append((row["step"] or 0, row["loss"] or 0.0))
        if perplexity := row.get("validation/perplexity"):
            perplexities.append([losses[-1][0], perplexity])
    size = max(1, -(-len(losses) // points))
    stretches = [losses[start : start + size] for start in range(0, len(losses), size)]
    return {"loss": [[span[-1][0], fmean(loss for _, loss in span)] for span in stretches], "perplexity": perplexities}


class Metrics:
    def __init__(
        self, folder: Path, steps_done: int, trackers: Sequence[Callable[[int, dict[str, float]], None]]
    ) -> None:
        """Open the file, and cut the lines after that of step `steps_done`, whose steps were lost."""
        self._trackers = trackers
        (folder / METRICS).touch()
        self._file = (folder / METRICS).open("r+b")
        kept = 0
        for line in self._file:
            if (row := row_in(line)) and (row["step"] or 0) <= steps_done:
                kept = self._file.tell()
        self._file.truncate(self._file.seek(kept))

    def write(self, step: int, row: Row) -> None:
        self._file.write(json.dumps({"step": step, **row})[:-1].encode() + b', "save_seconds": ' + _LINE_END % 0)
        self._file.flush()
        self._track(step, row)

    def record_save(self, step: int, seconds: float) -> None:
        """Add the time that a save took to the line that was just written."""
        self._file.seek(-len(_LINE_END % 0), os.SEEK_CUR)
        self._file.write(_LINE_END % seconds)
        self._file.flush()
        self._track(step, {"save_seconds": seconds})

    def _track(self, step: int, row: Row) -> None:
        for track in self._trackers:
            track(step, {name: value for name, value in row.items() if value is not None})

    def sync(self) -> None:
        """Flush the file to disk. Call this before saving a state, which must never be ahead of the metrics."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
