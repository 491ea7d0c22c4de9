"""The commands for a run that has begun: `plmflow status` and `resume`."""

import logging
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from plmflow.cli.flags import overrides_from
from plmflow.core.errors import InputError, PlmflowError
from plmflow.ops.activity import Activity, JobProgress, progress_of
from plmflow.pipeline.freshness import Freshness, still_needed
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import jobs_named
from plmflow.study import load_plan, load_study
from plmflow.training.plan import Stable

log = logging.getLogger(__name__)

_KILLED = "it left no message, so it was killed: by memory, by time or by hand"


def run_status(arguments: Namespace) -> None:
    plan, activity = load_plan(overrides_from(arguments)), Activity.now()
    jobs, is_done = list(dict.fromkeys(plan.jobs.values())), Freshness(plan).is_done
    trained = sum(isinstance(job, Stable) and is_done(job) for job in jobs)
    left = len(still_needed(plan, jobs_named(plan, [])))
    print(f"Snakemake is {'running' if activity.has_snakemake else 'not running'} here.")
    if not activity.has_snakemake and any(Path(".snakemake/locks").glob("*")):
        print("It was killed, and left its lock. To go on, put 'plmflow resume' in place of 'snakemake'.")
    for holder in {holder.host: holder for holder in activity.doubted}.values():
        print("Counted as running: {}. {}".format(*holder.doubt()))
    if activity.slurm_error:
        print(f"Jobs may be queued that are not shown as such. {activity.slurm_error}")
    elif activity.submitted:
        print(f"Slurm has {len(activity.submitted)} jobs from here.")
    command = "With that --config," if plan.study.overrides else "Plain"
    print(f"{trained} training jobs are finished. {command} snakemake has {left} jobs left.")
    if plan.study.experiments:
        print(f"'snakemake experiments' has {len(still_needed(plan, jobs_named(plan, ['experiments'])))} jobs left.")
    for job in jobs:
        is_over = job.output.exists() and (not job.log.exists() or is_done(job) or _is_older(job))
        if not is_over and (progress := progress_of(job, activity)):
            print(f"\n{progress.state}: {plan.describe(job)}", *_details(progress), f"log: {job.log}", sep="\n  ")


def _is_older(job: Job) -> bool:
    """Tell whether the log is that of the job that made the output, and not of a later attempt."""
    return job.log.stat().st_mtime <= job.output.stat().st_mtime


def _details(progress: JobProgress) -> Iterator[str]:
    if progress.step is not None:
        left = progress.seconds_left
        eta = "" if left is None else f", {timedelta(seconds=round(left))} of training left"
        yield f"step {progress.step:,} of {progress.last_step:,}{eta}"
        if progress.saved_at:
            when = datetime.fromtimestamp(progress.saved_at)
            yield f"last checkpoint: step {progress.saved_step:,}, {when:%Y-%m-%d %H:%M}"
        else:
            yield "last checkpoint: none yet"
    if progress.state in ("failed", "stopped"):
        yield f"cause: {progress.message or _KILLED}"
    elif progress.step is None and progress.message:
        yield progress.message


_SNAKEMAKE = (sys.executable, "-m", "snakemake")
_ROUNDS_OF_DOUBT = 120


def run_resume(arguments: Namespace) -> None:
    load_study({})
    _wait_for_its_jobs(may_use_slurm=any("slurm" in word for word in arguments.snakemake))
    subprocess.run([*_SNAKEMAKE, "--unlock", "--quiet", "all"], check=False)
    # Every output is written whole or not at all, so one that exists is done, though Snakemake never heard of it.
    shutil.rmtree(".snakemake/incomplete", ignore_errors=True)
    os.execv(sys.executable, [*_SNAKEMAKE, *arguments.snakemake])


def _wait_for_its_jobs(may_use_slurm: bool) -> None:
    last_certain = -_ROUNDS_OF_DOUBT
    for round_number in count():
        activity = Activity.now(may_use_slurm)
        try:
            activity.require_certainty()
        except PlmflowError:
            # A wait of days should outlast a restart of Slurm's controller.
            if round_number - last_certain >= _ROUNDS_OF_DOUBT:
                raise
            time.sleep(5)
            continue
        last_certain = round_number
        if activity.has_snakemake:
            raise InputError(Path.cwd(), "a Snakemake is still running here", "Let it finish, or stop it first.")
        if not activity.has_jobs:
            return
        if round_number % 120 == 0:
            jobs = [f"Slurm job {job.number}" for job in activity.submitted]
            jobs += [f"process {holder.pid} on {holder.host}" for holder in activity.job_holders if not holder.job]
            log.info("waiting for the jobs that it left: %s. Or stop them, with scancel or kill.", ", ".join(jobs))
        time.sleep(5)
