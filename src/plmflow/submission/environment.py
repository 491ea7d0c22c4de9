"""Keeping the variables by which Slurm's commands find their cluster. Both plugins drop nearly every SLURM_ one."""

import os
import shutil
from pathlib import Path

import snakemake_executor_plugin_slurm

from plmflow.core.holders import SURROUNDING_JOB, slurm_job_of_this_process

_CONNECTION = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_KEY", "SLURM_SACK_JWKS", "SLURM_SACK_SOCKET")
# The count tells one start of a requeued job from the next.
_KEPT = (*_CONNECTION, "SLURM_RESTART_COUNT")
_OWN_PROGRAMS = Path(__file__).with_name("bin")


def keep_within_job() -> None:
    """A job runs one Snakemake inside another, and the outer one calls srun with the variables dropped.

    So the outer one copies them under other names, and puts first on PATH an srun that sets them again.
    """
    if "PLMFLOW_SRUN" in os.environ:
        os.environ.update({name: os.environ[f"PLMFLOW_{name}"] for name in os.environ["PLMFLOW_KEPT"].split()})
    elif "SLURM_JOB_ID" in os.environ and (srun := shutil.which("srun")):
        kept = [name for name in _KEPT if name in os.environ]
        os.environ.update({f"PLMFLOW_{name}": os.environ[name] for name in kept})
        os.environ.update(
            PLMFLOW_KEPT=" ".join(kept), PLMFLOW_SRUN=srun, PATH=f"{_OWN_PROGRAMS}{os.pathsep}{os.environ['PATH']}"
        )


def keep_when_submitting() -> None:
    """Where the user starts Snakemake inside a Slurm job, the plugin drops its variables, these included."""

    def drop_the_others() -> None:
        os.environ[SURROUNDING_JOB] = slurm_job_of_this_process()
        for name in [name for name in os.environ if name.startswith("SLURM_") and name not in _CONNECTION]:
            del os.environ[name]

    snakemake_executor_plugin_slurm.delete_slurm_environment = drop_the_others
