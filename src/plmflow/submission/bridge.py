"""What a Snakefile does so that its jobs run alike on this machine and on any site's Slurm."""

import atexit
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError

from plmflow.core import paths
from plmflow.core.holders import holders_in, holders_of, marked
from plmflow.dag.resources import GPU_DEFAULTS, Resources
from plmflow.submission.decisions import keep_logs
from plmflow.submission.environment import keep_when_submitting, keep_within_job
from plmflow.submission.signals import forward_to_children


class Bridge:
    """Snakemake reads the Snakefile in the user's process, and again inside every job. Each makes one of these."""

    def __init__(self, workflow: Any, module: str) -> None:
        """`module` is the Python module that does the jobs."""
        self._workflow = workflow
        self.job_command = (
            # Slurm's warning may come before Python has a handler for it.
            f"trap '' USR1; exec \"$PLMFLOW_PYTHON\" -m {module} {{output:q}} --log {{log:q}}"
            " --threads {threads} --mem-mb {resources.mem_mb} --gpus {resources.gpu}"
            ' --nodes {resources.nodes} --cpu-ranks {resources.cpu_ranks} --submitted "$PLMFLOW_SUBMITTED"'
        )
        # Not params, a change in which would rerun every job.
        os.environ.update(PLMFLOW_PYTHON=sys.executable, PLMFLOW_SUBMITTED=str(int(workflow.remote_exec)))
        keep_logs()
        if workflow.is_main_process:
            keep_when_submitting()
        else:
            keep_within_job()
            forward_to_children(module)

    def resources_of(self, rule: str, resources: Resources) -> tuple[Resources, dict[str, Any]]:
        """A rule's resources with the profile's count of GPUs, and all that the rule should declare."""
        settings = self._workflow.resource_settings
        own = _constants(settings.overwrite_resources.get(rule, {}), ("nodes", "gpu", "gpu_model", "runtime"), rule)
        defaults = _constants(settings._parsed_default_resources, (*GPU_DEFAULTS, "gpu_model", "slurm_extra"), rule)
        if isinstance(gpus := own.get("gpu"), int):
            resources = resources.model_copy(update={"gpu": gpus})
        return resources, resources.for_snakemake(rule, own, defaults)

    def start(self, holding: Path) -> None:
        """In the user's process, before any job runs."""
        for holder in (*holders_of(holding), *holders_in(paths.RUNNING)):
            if holder.state() == "dead":
                holder.file.unlink(missing_ok=True)
        # Unlike Snakemake's own lock, this mark tells whether its process lives.
        held = ExitStack()
        held.enter_context(marked(holding))
        atexit.register(held.close)


def _constants(resources: Mapping[str, Any], keys: Iterable[str], rule: str) -> dict[str, Any]:
    """Snakemake keeps a profile's values as expressions. One that depends on the job is given as None."""
    values: dict[str, Any] = {}
    for key in (key for key in keys if key in resources):
        try:
            job = {"wildcards": None, "input": None, "attempt": 1, "threads": 1, "rulename": rule, "async_run": None}
            values[key] = resources[key].evaluate(**job).value
        except WorkflowError:
            values[key] = None
    return values
