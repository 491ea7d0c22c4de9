"""Passing Slurm's signals on to a job. By default Slurm signals only a step's task, which is a Snakemake."""

import os
import signal
import threading
from contextlib import suppress

import psutil

_FORWARDED = (signal.SIGTERM, signal.SIGUSR1)


def forward_to_children(module: str) -> None:
    """To those that run this Python module.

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
