"""What every job's process does around its work: read its allocation, leave its mark, and report how it ended."""

import argparse
import atexit
import gc
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

from plmflow.core.allocation import Allocation
from plmflow.core.errors import exit_status_of
from plmflow.core.locks import locked, marked
from plmflow.core.messages import note_start, show_messages
from plmflow.core.requeueing import carrying_on
from plmflow.pipeline.job import Job, Target, running_mark_of
from plmflow.pipeline.study import CommonSections, Study

_USUAL_THRESHOLDS = gc.get_threshold()


def collect_rarely() -> None:
    """Hold back Python's cycle collector, which takes a quarter of the time of importing torch and exiting."""
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def collect_as_usual() -> None:
    """Restore the collector before a long loop, whose garbage may hold a GPU's memory."""
    gc.set_threshold(*_USUAL_THRESHOLDS)


def run_as_job(work: Callable[[Path, Allocation], None]) -> int:
    collect_rarely()
    parser = argparse.ArgumentParser(description="The one call that every rule makes.")
    parser.add_argument("outputs", type=Path, nargs="+", help="any of them names the job")
    parser.add_argument("--log", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--mem-mb", type=int, default=2000)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--cpu-ranks", type=int, default=1)
    parser.add_argument("--submitted", type=int, default=0, help="1 if Snakemake submitted it as a job of its own")
    arguments = parser.parse_args()
    show_messages(arguments.log)
    note_start(arguments.log)
    # Snakemake sets TMPDIR from the rule's tmpdir.
    allocation = Allocation(
        arguments.threads,
        arguments.mem_mb,
        arguments.gpus,
        Path(tempfile.gettempdir()),
        arguments.nodes,
        arguments.cpu_ranks,
        bool(arguments.submitted),
    )
    output, job = arguments.outputs[0], allocation.slurm_job

    def run() -> None:
        with marked(running_mark_of(output)), carrying_on(job) if job else nullcontext():
            work(output, allocation)

    return exit_status_of(run)


def run_job(job: Job, study: Study[CommonSections], allocation: Allocation) -> None:
    action = resolve_name(job.action)
    if not isinstance(job, Target):
        action(job, study, allocation)
        study.remember(job.local_sources())
        return
    # Jobs with other settings write the same path, and one may have outlived its Snakemake.
    with locked(job.stamp):
        job.forget()
        action(job, study, allocation)
        job.mark_as_made()
