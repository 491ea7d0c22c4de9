"""Passing Slurm's variables and signals on to a job, through the two Snakemakes that stand between Slurm and it."""

import os
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path

import psutil

# By these, Slurm's commands find their cluster. Both of Snakemake's plugins drop nearly every SLURM_ variable.
CONNECTION_VARIABLES = (
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_SACK_KEY",
    "SLURM_SACK_JWKS",
    "SLURM_SACK_SOCKET",
)
# The count tells one start of a requeued job from the next.
_KEPT = (*CONNECTION_VARIABLES, "SLURM_RESTART_COUNT")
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


_FORWARDED = (signal.SIGTERM, signal.SIGUSR1)


def forward_to_children(module: str) -> None:
    """Pass signals on to the children that run this Python module, since Slurm signals only a step's own task.

    Snakemake replaces any handler of SIGTERM. The wake-up descriptor hears of a signal whoever handles it.
    """
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.set_wakeup_fd(told)
    threading.Thread(target=_forward, args=(heard, module), daemon=True).start()


def _forward(heard: int, module: str) -> None:
    while received := os.read(heard, 1):
        for child in psutil.Process().children() if received[0] in _FORWARDED else []:
            with suppress(psutil.Error):
                if f"-m {module} " in " ".join(child.cmdline()):
                    child.send_signal(received[0])
