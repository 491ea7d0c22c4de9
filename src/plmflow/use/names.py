"""Finding a model by its result's name in the working directory, or else as a folder or on the hub."""

from dataclasses import dataclass
from pathlib import Path

from plmflow.copep.plan import Reference, Result
from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.leakage.plan import ConditionResult, ProbeResult
from plmflow.models.files import CONFIG, locate
from plmflow.pipeline.freshness import Freshness
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import Plan
from plmflow.study import Config, load_plan
from plmflow.training.plan import Decay, Model


@dataclass(frozen=True)
class Named:
    result: Target
    models: list[Model]
    """The job that leaves each seed's checkpoint. The name stands for the first."""


def named_models(plan: Plan[Config]) -> dict[str, Named]:
    """Return each result that has a model, under a name such as `2024/replay`."""
    found = [Named(job, [validation.run for validation in job.validations]) for job in plan.jobs_of(Result)]
    found += [Named(job, [job.validation.weights]) for job in plan.jobs_of(Reference)]
    conditions: list[ConditionResult | ProbeResult] = [*plan.jobs_of(ConditionResult), *plan.jobs_of(ProbeResult)]
    for job in conditions:
        found += [Named(job, [run]) for run in job.runs if isinstance(run, Decay)]
    return {name_of(str(named.result.path)): named for named in found}


def name_of(path: str) -> str:
    return path.removeprefix(f"{paths.RESULTS}/").removeprefix("copep/").removesuffix(".json")


def run_named(plan: Plan[Config], typed: str) -> Decay:
    runs = {name: run for name, named in named_models(plan).items() if isinstance(run := named.models[0], Decay)}
    if (name := name_of(typed)) not in runs:
        raise InputError(typed, "it is not the name of a result, such as 2024/replay", _nearest(name, list(runs)))
    return runs[name]


def find_model(typed: str) -> Path:
    """Return the checkpoint's folder. A result's name wins over a name on the hub."""
    if not paths.CONFIG.exists() or (Path(typed).expanduser() / CONFIG).is_file():
        return locate(typed)
    plan, name = load_plan(), name_of(typed)
    known = named_models(plan)
    if name not in known:
        if name.partition("/")[0] in {other.partition("/")[0] for other in known} and not Path(typed).is_dir():
            raise InputError(typed, "no result has this name", _nearest(name, list(known)))
        return locate(typed)
    result, first = known[name].result, known[name].models[0]
    # The leakage study's control trains on beyond the step that its result is of.
    head = result.score.head if isinstance(result, ConditionResult) else None
    if not Freshness(plan).is_done(head.model if head else first):
        remedy = f"Run: snakemake {result.path}. For an earlier one, give its path from 'plmflow models'."
        raise InputError(typed, "this model has not been made with the present settings", remedy)
    return locate(str((head or first).checkpoint()))


def _nearest(name: str, known: list[str]) -> str:
    alike = [other for other in known if other.partition("/")[0] == name.partition("/")[0]]
    return suggest(name, alike or known)
