"""The little that a job or a command asks of Slurm itself."""

import os
import subprocess

from plmflow.core.errors import PlmflowError

# Snakemake drops SLURM_CONF on the way into a job, so the main process passes it under this name.
SAVED_CONF = "PLMFLOW_SLURM_CONF"


def environment() -> dict[str, str]:
    return {**os.environ, **({"SLURM_CONF": os.environ[SAVED_CONF]} if SAVED_CONF in os.environ else {})}


def ask(*command: str) -> str:
    try:
        return subprocess.run(
            command, env=environment(), capture_output=True, text=True, check=True, timeout=120
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        detail = str(getattr(error, "stderr", None) or error).strip()
        raise PlmflowError(command[0], f"it failed ({detail})", "Check that Slurm is reachable from here.") from None


def seconds_left(job: str) -> float | None:
    """None if the job has no time limit."""
    return seconds_in(ask("squeue", "--noheader", "--jobs", job, "--format=%L"))


def seconds_in(duration: str) -> float | None:
    """As Slurm prints one: [days-][hours:]minutes:seconds. None for a word, such as `infinite`."""
    days, _, clock = duration.strip().rpartition("-")
    if not clock.replace(":", "").isdigit():
        return None
    return 86400 * int(days or 0) + sum(int(part) * 60**power for power, part in enumerate(reversed(clock.split(":"))))
