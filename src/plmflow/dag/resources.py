"""Each rule's threads, memory, time and GPUs, from `profiles/default/resources.yaml`.

They are the rules' own values rather than `set-resources` in that profile: Snakemake lets a workflow's
profile replace that whole key of a site's profile, which could then name no partition.
"""

from pathlib import Path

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


def read_resources(rules: list[str]) -> dict[str, Resources]:
    """A rule takes what it does not set from the entry `default`."""
    file = SettingsFile.read(RESOURCES if RESOURCES.exists() else paths.BUNDLE / "workflow" / RESOURCES)
    given = {}
    for name, values in file.values.items():
        if name not in ["default", *rules]:
            raise InputError(file.place_of((name,)), "there is no such rule", suggest(name, ["default", *rules]))
        given[name] = file.parse(Resources, values, within=(name,)).model_dump(exclude_unset=True)
    return {rule: Resources(**given.get("default", {}) | given.get(rule, {})) for rule in rules}
