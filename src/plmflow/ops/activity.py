"""What is at work in this working directory, on any node. What cannot be told counts as at work."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from plmflow.core import paths, slurm
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.holders import Holder, holders_in, holders_of
from plmflow.core.locks import is_locked, not_known_dead
from plmflow.pipeline.job import Job, running_mark_of

# A site's profile may have any name, but the Slurm plugin leaves this folder.
_SLURM_LOGS = Path(".snakemake/slurm_logs")


@dataclass(frozen=True)
class Activity:
    has_snakemake: bool
    job_holders: list[Holder]
    submitted: list[slurm.QueuedJob]
    slurm_error: PlmflowError | None
    """Why it is not known which jobs are submitted."""
    doubted: list[Holder]
    """Processes of which nobody can say whether they live."""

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
        return is_locked(running_mark_of(job.output)) or any(of.state != "PENDING" for of in self._submitted_for(job))

    def is_queued(self, job: Job) -> bool:
        return any(of.state == "PENDING" for of in self._submitted_for(job))

    def _submitted_for(self, job: Job) -> list[slurm.QueuedJob]:
        name = f"rule_{job.rule}_wildcards_{job.output.stem}"
        return [of for of in self.submitted if of.comment == name]


def require_quiet() -> None:
    """Before anything is taken out of the store."""
    activity = Activity.now()
    activity.require_certainty()
    if activity.has_snakemake or activity.has_jobs or any(map(is_locked, training_folders())):
        raise InputError(Path.cwd(), "jobs are running here, and may be reading these files", "Let them finish first.")


def training_folders() -> list[Path]:
    return [*paths.RUNS.glob("[!.]*"), *paths.DOMAINS.glob("heads/[!.]*")]
