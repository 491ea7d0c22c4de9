"""Finding a model of the working directory by its result's name."""

from plmflow.copep.plan import Result
from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.leakage.plan import ConditionResult
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.plan import Stable


def runs_by_name(plan: Plan[Config]) -> dict[str, Stable]:
    """Return the last training job of each result's first seed, under names such as `2024/replay`."""
    runs: dict[str, Stable] = {_name_of(str(job.path)): job.validations[0].run for job in plan.jobs_of(Result)}
    return runs | {_name_of(str(job.path)): job.runs[-1] for job in plan.jobs_of(ConditionResult) if job.runs}


def run_named(plan: Plan[Config], typed: str) -> Stable:
    runs = runs_by_name(plan)
    if (name := _name_of(typed)) not in runs:
        raise InputError(typed, "it is not the name of a result, such as 2024/replay", suggest(name, runs))
    return runs[name]


def _name_of(path: str) -> str:
    return path.removeprefix(f"{paths.RESULTS}/").removeprefix("copep/").removesuffix(".json")
