"""A tiny finished study, in a working directory that real Snakemake can be run in."""

import os
import signal
import subprocess
import time
from contextlib import chdir

import psutil

from plmflow.cli.init import _SNAKEFILE
from plmflow.core.paths import BUNDLE

from support.data import mutate, protein
from support.slurm import wait_until
from support.workdir import Workdir, build

RESULT = "results/copep/2/replay.json"
SUMMARY = "results/ledger/2/summary.json"


def records(year):
    """One is 85% identical to the validation protein, so the threshold of decontamination matters."""
    return [
        ("kin", mutate(protein("validation"), 18, 0)),
        *((f"p{of}", protein(of, 40)) for of in range(year, year + 8)),
    ]


def with_snakefile(folder):
    (profile := folder / "profiles/default").mkdir(parents=True)
    (folder / "Snakefile").write_text(_SNAKEFILE)
    (profile / "config.yaml").write_text((BUNDLE / "workflow/profiles/default/config.yaml").read_text())
    (profile / "resources.yaml").write_text("default: {gpu: 0}\n")
    return Workdir(folder)


def new_study(folder, years=2, **sections):
    history = {year: records(year) for year in range(1, years + 1)}
    return with_snakefile(folder).study(history, methods={"replay": None}, **sections)


def built(study, *targets):
    """Without Snakemake, which is quicker."""
    with chdir(study.path):
        for target in targets or (RESULT, SUMMARY):
            build(target)
    os.environ.pop("PLMFLOW_STUDY", None)
    return study


def kill_during(study, rule, *arguments, whom="snakemake"):
    """SIGKILL Snakemake alone, or the job alone, while a job of that rule runs. Gives whether one did."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(["snakemake", *arguments], cwd=study.path, **quiet) as snakemake:
        while snakemake.poll() is None:
            try:
                jobs = snakemake.children()
                if not (found := [job for job in jobs if f"logs/{rule}/" in " ".join(job.cmdline())]):
                    time.sleep(0.05)
                    continue
                (snakemake if whom == "snakemake" else found[0]).send_signal(signal.SIGKILL)
            except psutil.Error:
                continue
            snakemake.wait()
            wait_until(lambda jobs=jobs: not any(map(_is_at_work, jobs)), 300)
            study.snakemake("--unlock")
            return True
    return False


def _is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
