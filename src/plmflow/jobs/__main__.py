"""`python -m plmflow.jobs OUTPUT`: the one call that every rule makes."""

import sys
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.jobs.dispatch import run_job
from plmflow.jobs.entry import run_as_job


def main() -> int:
    return run_as_job(_run)


def _run(output: Path, allocation: Allocation) -> None:
    study = Study.as_planned()
    run_job(Plan(study).job_for(output), study, allocation)


if __name__ == "__main__":
    sys.exit(main())
