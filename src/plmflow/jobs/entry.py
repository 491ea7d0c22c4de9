"""What every job's process does around its work: read its allocation, leave its mark, and report how it ended."""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.errors import exit_status_of
from plmflow.core.holders import marked
from plmflow.core.messages import note_start, show_messages
from plmflow.core.requeueing import carrying_on
from plmflow.dag.nodes import running_mark_of
from plmflow.jobs.collector import collect_rarely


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
