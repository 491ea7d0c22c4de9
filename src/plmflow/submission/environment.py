"""Keeping the variables by which Slurm's commands find their cluster. Both plugins drop nearly every SLURM_ one."""

import os
import shutil
from pathlib import Path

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


class SurroundingJob:
    """The Slurm job, if any, in which the user started Snakemake. On seeing one, the plugin drops every variable."""

    def __init__(self) -> None:
        self._number = os.environ.pop("SLURM_JOB_ID", None)

    def reveal(self) -> None:
        """Once the plugin has looked."""
        if self._number:
            os.environ["SLURM_JOB_ID"] = self._number

    def leave(self) -> None:
        """Before submitting, since jobs would inherit this one's settings."""
        for name in list(os.environ) if self._number else []:
            if name.startswith(("SLURM_", "SLURMD_")) and name not in _CONNECTION:
                del os.environ[name]
