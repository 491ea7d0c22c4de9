"""Each rule's threads, memory, time and GPUs, from `profiles/default/resources.yaml`.

They are the rules' own values rather than `set-resources` in that profile: Snakemake lets a workflow's
profile replace that whole key of a site's profile, which could then name no partition.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.core.requeueing import margin_for
from plmflow.core.settings import Settings, SettingsFile
from plmflow.pipeline.job import job_kinds

RESOURCES = Path("profiles/default/resources.yaml")

# Each of these keys of a profile's `default-resources` sets a resource in every rule that asks for a GPU.
GPU_DEFAULTS = {
    "gpu_partition": "slurm_partition",
    "gpu_account": "slurm_account",
    "gpu_qos": "qos",
    "gpu_constraint": "constraint",
}
# Slurm may send its warning a minute early, which a shorter job would get while it starts.
_LEAST_WARNED_MINUTES = 10


class Resources(Settings):
    threads: PositiveInt = 1
    mem_mb: int = 2000
    runtime: PositiveInt = 60
    gpu: NonNegativeInt = 0
    nodes: PositiveInt = 1
    cpu_ranks: PositiveInt = 1

    def for_snakemake(self, rule: str, own: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Add what the Slurm plugin needs, given a profile's `set-resources` and its `default-resources`."""
        plain = self.model_dump(exclude={"threads"})
        nodes, gpus, runtime = ((plain | dict(own))[key] for key in ("nodes", "gpu", "runtime"))
        needs = for_gpu_jobs(defaults) if gpus else {}
        if not gpus and "gpu_model" in defaults:
            # The plugin would ask for none of that model, which Slurm refuses.
            needs["gpu_model"] = None
        if isinstance(nodes, int) and nodes > 1:
            # Without `mpi`, the plugin confines the job to one task; with `tasks`, it asks for that many for each GPU.
            needs |= {"mpi": "srun", "tasks": nodes, "tasks_per_gpu": 0}
            if isinstance(gpus, int) and gpus:
                model = own.get("gpu_model") or defaults.get("gpu_model")
                needs["gres"] = ":".join(filter(None, ["gpu", model, str(gpus // nodes)]))
        extra = defaults.get("slurm_extra", "")
        if (
            job_kinds()[rule].trains
            and isinstance(runtime, int)
            and runtime >= _LEAST_WARNED_MINUTES
            and extra is not None
        ):
            needs["slurm_extra"] = f"--signal=USR1@{margin_for(60 * runtime):.0f} {extra}".strip()
        return plain | needs


def for_gpu_jobs(defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {resource: defaults[key] for key, resource in GPU_DEFAULTS.items() if defaults.get(key)}


def read_resources() -> dict[str, Resources]:
    """Return each rule's resources. A rule takes what it does not set from the entry `default`."""
    rules = list(job_kinds())
    file = SettingsFile.read(RESOURCES if RESOURCES.exists() else paths.BUNDLE / "workflow" / RESOURCES)
    given = {}
    for name, values in file.values.items():
        if name not in ["default", *rules]:
            raise InputError(file.place_of((name,)), "there is no such rule", suggest(name, ["default", *rules]))
        given[name] = file.parse(Resources, values, within=(name,)).model_dump(exclude_unset=True)
    return {rule: Resources(**given.get("default", {}) | given.get(rule, {})) for rule in rules}
