"""Stopping a run that this machine cannot finish, before it downloads a terabyte."""

import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from humanfriendly import format_size

from plmflow.core.errors import InputError
from plmflow.ops.costs import Cost, Costs
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import Resources
from plmflow.study import Config

_LARGE_DOWNLOAD = 50e9


def require_capacity(
    plan: Plan[Config], jobs: Iterable[Job], resources: Mapping[str, Resources], is_local: bool
) -> None:
    costs, jobs = Costs(plan, resources), list(jobs)
    total = sum(map(costs.of, jobs), Cost())
    if total.download_bytes < _LARGE_DOWNLOAD or not plan.study.config.check_capacity:
        return
    free, lacks = shutil.disk_usage(Path()).free, []
    if total.disk_bytes > free:
        lacks.append(f"needs about {format_size(total.disk_bytes)} of disk where {format_size(free)} is free")
    wanted = max(resources[job.rule].gpu for job in jobs)
    if is_local and wanted > (present := gpus_here()):
        lacks.append(
            f"needs {total.gpu_seconds / 3600:,.0f} GPU-hours, {wanted} GPUs at a time, where there are {present}"
        )
    if lacks:
        raise InputError(
            "this run",
            f"it would download about {format_size(total.download_bytes)}, and {' and '.join(lacks)}",
            "Nothing was fetched. 'plmflow plan' shows the cost. "
            "'make demo' or 'plmflow init demo' is the same workflow at a laptop's size. "
            "On a cluster, add --profile slurm. To go on regardless, set 'check_capacity: false'.",
        )


def gpus_here() -> int:
    return len(list(Path("/dev").glob("nvidia[0-9]*")))
