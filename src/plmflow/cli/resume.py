"""`plmflow resume`: going on after Snakemake itself was killed."""

import getpass
import logging
import os
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

from plmflow.core import paths, slurm
from plmflow.core.atomic import is_locked
from plmflow.core.errors import InputError
from plmflow.dag.study import Study

log = logging.getLogger(__name__)

_SNAKEMAKE = (sys.executable, "-m", "snakemake")


def run(arguments: Namespace) -> None:
    Study.load()
    if is_locked(paths.RECEIPTS):
        raise InputError(Path.cwd(), "a Snakemake is still running here", "Let it finish, or stop it first.")
    # A site's profile may have any name, but the plugin leaves this folder.
    is_named = any("slurm" in word for word in arguments.snakemake)
    uses_slurm = (is_named or Path(".snakemake/slurm_logs").is_dir()) and shutil.which("squeue")
    waited = 0
    while uses_slurm and (jobs := _jobs_from_here()):
        if waited % 600 == 0:
            log.info("waiting for the jobs that it left: %s. To stop them instead, use scancel.", " ".join(jobs))
        time.sleep(5)
        waited += 5
    subprocess.run([*_SNAKEMAKE, "--unlock", "--quiet", "all"], check=False)
    # Every output is written whole or not at all, so one that exists is done, though Snakemake never heard of it.
    shutil.rmtree(".snakemake/incomplete", ignore_errors=True)
    os.execv(sys.executable, [*_SNAKEMAKE, *arguments.snakemake])


def _jobs_from_here() -> list[str]:
    listing = slurm.ask("squeue", "--noheader", "--user", getpass.getuser(), "--format=%i\t%k\t%Z")
    jobs = (line.split("\t", 2) for line in listing.splitlines())
    return [
        job for job, comment, folder in jobs if comment.startswith("rule_") and Path(folder).resolve() == Path.cwd()
    ]
