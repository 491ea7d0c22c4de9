"""`python -m plmflow.jobs OUTPUT`: the one call that every rule makes."""

import sys
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.documents import write_document
from plmflow.dag.editions import first_edition_of
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.jobs.dispatch import run_job
from plmflow.jobs.entry import run_as_job


def main() -> int:
    return run_as_job(_run)


def _run(output: Path, allocation: Allocation) -> None:
    study = Study.as_planned()
    job = Plan(study).job_for(output)
    run_job(job, study, allocation)
    if first_edition_of(output) != output:
        write_document(output, "receipt", job.receipt())


if __name__ == "__main__":
    sys.exit(main())
