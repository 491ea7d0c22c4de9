"""Each rule's threads, memory, time and GPUs, from `profiles/default/resources.yaml`.

They are the rules' own values rather than `set-resources` in that profile: Snakemake lets a workflow's
profile replace that whole key of a site's profile, which could then name no partition.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.core.settings import Settings, SettingsFile

RESOURCES = Path("profiles/default/resources.yaml")


class Resources(Settings):
    threads: PositiveInt = 1
    mem_mb: int = 2000
    runtime: PositiveInt = 60
    gpu: NonNegativeInt = 0
    nodes: PositiveInt = 1
    cpu_ranks: PositiveInt = 1

    def for_snakemake(self, site: Mapping[str, Any]) -> dict[str, int | str]:
        """With what the Slurm plugin needs for several nodes, worked out from `nodes` and `gpu` alone."""
        resources: dict[str, Any] = self.model_dump(exclude={"threads"}) | dict(site)
        nodes = resources["nodes"]
        gpus = resources["gpu"]
        model = resources.get("gpu_model")
        needs: dict[str, int | str] = {}
        if isinstance(nodes, int) and nodes > 1:
            # Without `mpi`, the plugin confines the job to one task; with `tasks`, it asks for that many for each GPU.
            needs = {"mpi": "srun", "tasks": nodes, "tasks_per_gpu": 0}
            if isinstance(gpus, int) and gpus:
                needs["gres"] = ":".join(filter(None, ["gpu", model, str(gpus // nodes)]))
        return self.model_dump(exclude={"threads"}) | needs


def read_resources(rules: list[str]) -> dict[str, Resources]:
    """A rule takes what it does not set from the entry `default`."""
    file = SettingsFile.read(RESOURCES if RESOURCES.exists() else paths.BUNDLE / "workflow" / RESOURCES)
    given = {}
    for name, values in file.values.items():
        if name not in ["default", *rules]:
            raise InputError(file.place_of((name,)), "there is no such rule", suggest(name, ["default", *rules]))
        given[name] = file.parse(Resources, values, within=(name,)).model_dump(exclude_unset=True)
    return {rule: Resources(**given.get("default", {}) | given.get(rule, {})) for rule in rules}


@cache
def local_rules() -> set[str]:
    """Those that never leave the machine that runs Snakemake."""
    text = "".join(path.read_text(encoding="utf-8") for path in (paths.BUNDLE / "workflow/rules").glob("*.smk"))
    return {rule.partition(":")[0] for rule in text.split("\nrule ") if "localrule: True" in rule}
