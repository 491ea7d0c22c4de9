"""`python -m plmflow.jobs OUTPUT`: the one call that every rule makes."""

import sys
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.pipeline.entry import run_as_job, run_job
from plmflow.study import frozen_study, make_plan


def _run(output: Path, allocation: Allocation) -> None:
    plan = make_plan(frozen_study())
    job = plan.job_for(output)
    run_job(job, plan.behind(job).study, allocation)


if __name__ == "__main__":
    sys.exit(run_as_job(_run))
