"""`plmflow status`."""

from argparse import Namespace
from datetime import datetime, timedelta

from plmflow.core import paths
from plmflow.core.atomic import is_locked
from plmflow.dag.nodes import Job, Stable
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.oversight.pending import is_done, jobs_named, still_needed
from plmflow.oversight.progress import JobProgress, progress_of


def run(arguments: Namespace) -> None:
    plan, is_running = Plan(Study.load()), is_locked(paths.RECEIPTS)
    jobs = list(dict.fromkeys(plan.jobs.values()))
    trained = sum(isinstance(job, Stable) and is_done(job) for job in jobs)
    left = len(still_needed(plan, jobs_named(plan, [])))
    print(f"Snakemake is {'running' if is_running else 'not running'} here.")
    print(f"{trained} training jobs are finished. Plain snakemake has {left} jobs left.")
    for job in jobs:
        is_over = job.output.exists() and (not job.log.exists() or is_done(job) or _is_older(job))
        if not is_over and (progress := progress_of(job, is_running)):
            print("", *_describe(job, progress), sep="\n")


def _is_older(job: Job) -> bool:
    """Whether the log is that of the job that made the output, and not of a later attempt."""
    return job.log.stat().st_mtime <= job.output.stat().st_mtime


def _describe(job: Job, progress: JobProgress) -> list[str]:
    lines = [f"{progress.state}: {job.message}"]
    if progress.step is not None:
        eta = (
            ""
            if progress.seconds_left is None
            else f", {timedelta(seconds=round(progress.seconds_left))} of training left"
        )
        lines.append(f"  step {progress.step:,} of {progress.last_step:,}{eta}")
        saved = (
            progress.saved_at
            and f"step {progress.saved_step:,}, {datetime.fromtimestamp(progress.saved_at):%Y-%m-%d %H:%M}"
        )
        lines.append(f"  last checkpoint: {saved or 'none yet'}")
    if progress.state == "failed":
        lines.append(f"  cause: {progress.message}")
    elif progress.state == "stopped":
        lines.append(
            "  cause: it left no message, so it was killed (by memory, time or by hand) or is back in the queue"
        )
    elif progress.step is None and progress.message:
        lines.append(f"  {progress.message}")
    return [*lines, f"  log: {job.log}"]
