"""From a planned job to the module that does it."""

import importlib

from plmflow.core.allocation import Allocation
from plmflow.core.locks import locked
from plmflow.dag.nodes import Job, Target
from plmflow.dag.study import Study


def run_job(job: Job, study: Study, allocation: Allocation) -> None:
    if not isinstance(job, Target):
        _run(job, study, allocation)
        study.remember(job.local_sources())
        return
    # Jobs with other settings write the same path, and one may have outlived its Snakemake.
    with locked(job.stamp):
        job.forget()
        _run(job, study, allocation)
        job.mark_as_made()


def _run(job: Job, study: Study, allocation: Allocation) -> None:
    # Each job imports only its own stage.
    importlib.import_module(f"plmflow.jobs.{job.module}").run(job, study, allocation)
