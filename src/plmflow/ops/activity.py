"""What is at work in this working directory, on any node, and how each job that has begun is going.

Whatever cannot be told counts as being at work.
"""

import re
import shutil
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import Literal

from plmflow.core import paths, slurm
from plmflow.core.documents import Document
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locks import Holder, holders_in, holders_of, is_locked, not_known_dead
from plmflow.core.messages import ERROR_PREFIX, last_attempt
from plmflow.pipeline.job import Job, running_mark_of
from plmflow.training.metrics import row_in
from plmflow.training.run import METRICS, STATE, saved_step_in
from plmflow.training.stopping import SAVED_AND_STOPPED

# A site's profile may have any name, but the Slurm plugin leaves this folder.
_SLURM_LOGS = Path(".snakemake/slurm_logs")


@dataclass(frozen=True)
class Activity:
    has_snakemake: bool
    job_holders: list[Holder]
    submitted: list[slurm.QueuedJob]
    slurm_error: PlmflowError | None
    """The reason why Slurm could not say which jobs are submitted."""
    doubted: list[Holder]
    """The processes of which nobody can say whether they are alive."""

    @classmethod
    def now(cls, may_use_slurm: bool = False) -> "Activity":
        submitted, error = [], None
        if (may_use_slurm or _SLURM_LOGS.is_dir()) and shutil.which("squeue"):
            try:
                submitted = slurm.jobs_from_here()
            except PlmflowError as failure:
                error = failure
        job_holders = not_known_dead(holders_in(paths.RUNNING))
        doubted = [holder for holder in (*holders_of(paths.RECEIPTS), *job_holders) if holder.state() == "unknown"]
        return cls(is_locked(paths.RECEIPTS), job_holders, submitted, error, doubted)

    @property
    def has_jobs(self) -> bool:
        return bool(self.job_holders or self.submitted)

    def require_certainty(self) -> None:
        if self.slurm_error:
            cause = f"jobs may be queued or running, and squeue cannot say: {self.slurm_error.cause}"
            raise PlmflowError(Path.cwd(), cause, f"{self.slurm_error.remedy} If none is left, delete {_SLURM_LOGS}.")
        for holder in self.doubted:
            raise InputError(Path.cwd(), *holder.doubt())

    def is_running(self, job: Job) -> bool:
        return is_locked(running_mark_of(job.output)) or any(
            entry.state != "PENDING" for entry in self._submitted_for(job)
        )

    def is_queued(self, job: Job) -> bool:
        return any(entry.state == "PENDING" for entry in self._submitted_for(job))

    def _submitted_for(self, job: Job) -> list[slurm.QueuedJob]:
        name = f"rule_{job.rule}_wildcards_{job.output.stem}"
        return [entry for entry in self.submitted if entry.comment == name]


def require_quiet() -> None:
    """Refuse to go on while any job may be at work. Call this before anything is taken out of the store."""
    activity = Activity.now()
    activity.require_certainty()
    if activity.has_snakemake or activity.has_jobs or any(map(is_locked, training_folders())):
        raise InputError(Path.cwd(), "jobs are running here, and may be reading these files", "Let them finish first.")


def training_folders() -> list[Path]:
    return [*paths.RUNS.glob("[!.]*"), *paths.DOMAINS.glob("heads/[!.]*")]


_TAIL_BYTES = 32_768

State = Literal["running", "queued", "failed", "stopped"]


@dataclass(frozen=True)
class JobProgress:
    state: State
    message: str
    """The log's last line while the job runs. Afterwards it is why the job ended, or empty if it did not say."""
    step: int | None = None
    last_step: int | None = None
    seconds_left: float | None = None
    saved_step: int | None = None
    saved_at: float | None = None


def progress_of(job: Job, activity: Activity) -> JobProgress | None:
    """Return how far a job has come, or None if it has not begun."""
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
    """Read the last lines of a file. The first and the last of them may be incomplete."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace").split("\n")
    except FileNotFoundError:
        return []
