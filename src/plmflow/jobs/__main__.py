"""`python -m plmflow.jobs OUTPUT`: the one call that every rule makes."""

import argparse
import sys
import tempfile
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.documents import write_document
from plmflow.core.errors import exit_status_of
from plmflow.core.messages import show_messages
from plmflow.dag.editions import first_edition_of
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.jobs.collector import collect_rarely
from plmflow.jobs.dispatch import run_job


def main() -> int:
    collect_rarely()
    parser = argparse.ArgumentParser(description=__doc__)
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
    return exit_status_of(lambda: _run(arguments.outputs[0], allocation))


def _run(output: Path, allocation: Allocation) -> None:
    study = Study.as_planned()
    job = Plan(study).job_for(output)
    run_job(job, study, allocation)
    if first_edition_of(output) != output:
        write_document(output, "receipt", job.receipt())


if __name__ == "__main__":
    sys.exit(main())
