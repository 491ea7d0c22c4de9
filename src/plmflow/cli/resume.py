"""`plmflow resume`: going on after Snakemake itself was killed."""

import logging
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from itertools import count
from pathlib import Path

from plmflow.core.errors import InputError, PlmflowError
from plmflow.ops.activity import Activity
from plmflow.study import load_study

log = logging.getLogger(__name__)

_SNAKEMAKE = (sys.executable, "-m", "snakemake")
_ROUNDS_OF_DOUBT = 120


def run(arguments: Namespace) -> None:
    load_study()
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
