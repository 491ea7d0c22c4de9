"""The little that a job or a command asks of Slurm itself."""

import getpass
import os
import re
import subprocess
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from plmflow.core.errors import PlmflowError

# In these states a job has no process anywhere.
_WITHOUT_PROCESSES = {
    *("PENDING", "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("BOOT_FAIL", "DEADLINE"),
}
_SECONDS_A_LISTING = 3


@dataclass(frozen=True)
class QueuedJob:
    """A Slurm job that Snakemake submitted, and that has not ended."""

    number: str
    state: str
    reason: str
    comment: str
    """The job's comment, which the Slurm plugin writes as `rule_RULE_wildcards_WILDCARDS`."""


def ask(*command: str) -> str:
    # A user's own defaults for these commands are filters, behind which a running job would look gone.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SINFO_", "SCANCEL_"))}
    try:
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True, timeout=120).stdout
    except (OSError, subprocess.SubprocessError) as error:
        detail = " ".join(str(getattr(error, "stderr", None) or error).split())
        raise PlmflowError(command[0], f"it failed ({detail})", "Check that Slurm is reachable from here.") from None


@cache
def cluster_settings() -> dict[str, str]:
    return dict(re.findall(r"^(\w+) += (.*)$", ask("scontrol", "show", "config"), re.MULTILINE))


def jobs_from_here() -> list[QueuedJob]:
    """List this user's jobs that were submitted from this working directory."""
    listing = ask("squeue", "--noheader", "--all", "--user", getpass.getuser(), "--format=%i\t%T\t%r\t%k\t%Z")
    rows = (line.split("\t", 4) for line in listing.splitlines() if line.count("\t") >= 4)
    return [QueuedJob(*row[:4]) for row in rows if row[3].startswith("rule_") and Path(row[4]).resolve() == Path.cwd()]


def state_of(job: str, *flags: str) -> tuple[str, int] | None:
    """Return a job's state and how often it has been requeued, or None if Slurm has forgotten it."""
    try:
        words = ask("squeue", "--noheader", "--states=all", "--jobs", job, "--Format=State,RestartCnt", *flags).split()
    except PlmflowError as error:
        if "Invalid job id" in error.cause:
            return None
        raise
    return (words[-2], int(words[-1])) if words and words[-1].isdigit() else None


@lru_cache(maxsize=1)
def _running_jobs(_period: float) -> set[str]:
    """List this user's running jobs, each as its number and how often it has been requeued."""
    flags = ["--noheader", "--all", "--states=RUNNING", "--user", getpass.getuser(), "--Format=JobID,RestartCnt"]
    return {" ".join(line.split()) for line in ask("squeue", *flags).splitlines()}


def has_processes(cluster: str, job: str, restarts: int) -> bool:
    """Tell whether the start of a job that followed so many requeues may still be running."""
    flags = [f"--clusters={cluster}"] if cluster and cluster != cluster_settings()["ClusterName"] else []
    # One listing answers for all the running jobs. Only a fresh answer may call one dead.
    if not flags and f"{job} {restarts}" in _running_jobs(time.monotonic() // _SECONDS_A_LISTING):
        return True
    state, restarts_now = state_of(job, *flags) or ("COMPLETED", 0)
    # The count rises as soon as a requeue is ordered, while the processes are still being ended.
    return state == "COMPLETING" or (state not in _WITHOUT_PROCESSES and restarts_now == restarts)


def seconds_left(job: str) -> float | None:
    """Return the job's remaining time, or None if it has no time limit."""
    return seconds_in(ask("squeue", "--noheader", "--jobs", job, "--format=%L"))


def seconds_in(duration: str) -> float | None:
    """Read a time that Slurm prints as [days-][hours:]minutes:seconds. A word such as `infinite` gives None."""
    days, _, clock = duration.strip().rpartition("-")
    if not clock.replace(":", "").isdigit():
        return None
    return 86400 * int(days or 0) + sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":"))))
