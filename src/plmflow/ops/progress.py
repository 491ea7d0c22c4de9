"""How a job that has begun is going, from the files that it leaves."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import Literal

from plmflow.core.documents import Document
from plmflow.core.locks import is_locked
from plmflow.core.messages import ERROR_PREFIX, last_attempt
from plmflow.ops.activity import Activity
from plmflow.pipeline.job import Job
from plmflow.training.files import METRICS, STATE, saved_step_in
from plmflow.training.metrics import row_in
from plmflow.training.stopping import SAVED_AND_STOPPED

_TAIL_BYTES = 32_768

State = Literal["running", "queued", "failed", "stopped"]


@dataclass(frozen=True)
class JobProgress:
    state: State
    message: str
    """The log's last line while it runs. Otherwise why it ended, or empty if it did not say."""
    step: int | None = None
    last_step: int | None = None
    seconds_left: float | None = None
    saved_step: int | None = None
    saved_at: float | None = None


def progress_of(job: Job, activity: Activity) -> JobProgress | None:
    """None if the job has not begun."""
    note = job.noted_run()
    if not note and not job.log.exists():
        return None
    lines = [line for line in last_attempt(_tail(job.log)) if line.startswith("plmflow: ")]
    last = lines[-1] if lines else ""
    folder = Path(note["folder"]) if note else None
    is_failed = last.startswith(ERROR_PREFIX)
    # A rank says why it failed before its launcher says that it did.
    last = [*takewhile(lambda line: line.startswith(ERROR_PREFIX), reversed(lines))][-1] if is_failed else last
    is_queued = activity.is_queued(job)
    is_running = activity.is_running(job) or (
        is_locked(folder) if folder else activity.has_snakemake and not is_failed and not is_queued
    )
    state: State = "running" if is_running else "queued"
    if not is_running and not is_queued:
        state = "failed" if is_failed and SAVED_AND_STOPPED not in last else "stopped"
    message = re.sub(r"^plmflow: (error: )?", "", last) if is_running or is_failed else ""
    if not (note and folder):
        return JobProgress(state, message)
    rows: list[Document] = list(filter(None, (row_in(f"{line}\n".encode()) for line in _tail(folder / METRICS)[1:-1])))
    saved = steps_saved(job)
    step = rows[-1]["step"] if rows and is_running else saved or note["first_step"]
    paces = [row["tokens"] / row["tokens_per_second"] for row in rows if row.get("tokens_per_second")]
    seconds_left = median(paces) * (note["last_step"] - step) if paces else None
    saved_at = (folder / STATE).stat().st_mtime if saved else None
    return JobProgress(state, message, step, note["last_step"], seconds_left, saved, saved_at)


def steps_saved(job: Job) -> int | None:
    note = job.noted_run()
    return saved_step_in(Path(note["folder"])) if note else None


def _tail(path: Path) -> list[str]:
    """The first and the last may be parts of lines."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace").split("\n")
    except FileNotFoundError:
        return []
