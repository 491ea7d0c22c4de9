"""The jobs of the hyperparameter search (CoPeP, section 4.4).

The graph is fixed beforehand, and only the values are found as it runs. A trial is the method's real run,
paused, so a finalist resumes its trial and the winner's runs are the tuned method's.
"""

from dataclasses import asdict, fields, replace
from itertools import islice
from typing import Any

from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.plan import Chooser, CorpusPlan
from plmflow.methods.base import Range
from plmflow.methods.config import MethodConfig
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import Plan
from plmflow.training.plan import Decay, Stable, Validate, plan_validation, tasks_of
from plmflow.tuning.config import TuningSections

_GIVE_RANGES = "If it continues from year to year, give its entry 'ranges: {HYPERPARAMETER: [LOW, HIGH]}'."


class Trial(Stable):
    """Train the first steps of a run, and validate it there."""

    rule = "trial"
    action = "plmflow.tuning.jobs:run_trial"
    pause_at: int


class Decision(Chooser):
    """Propose a trial's hyperparameters, or pick a finalist or the winner."""

    rule = "choose"
    action = "plmflow.tuning.jobs:decide"
    is_local = True


class Propose(Decision):
    ranges: dict[str, Range]
    number: int
    earlier: list[Trial]
    """The trials that the proposal learns from. A random draw has none."""


class Promote(Decision):
    may_diverge = True
    trials: list[Trial]
    place: int


class Winner(Decision):
    trials: list[Trial]
    finalists: list[tuple[Promote, Validate]]


class SearchReport(Target):
    """Report every trial of a method's search."""

    rule = "search_report"
    action = "plmflow.tuning.jobs:decide"
    is_local = True
    winner: Winner
    ranges: dict[str, Range]


def plan_search(plan: Plan[TuningSections], name: str) -> Winner | None:
    config, method_config = plan.study.config, plan.study.method_configs[name]
    settings = config.search
    path = paths.RESULTS / "search" / f"{name}.json"
    first_task = 0 if method_config.acts_on_first_task else 1
    if not (method_config.ranges and method_config.continues):
        plan.refuse(path, f"{name} has no hyperparameter to search", _GIVE_RANGES)
        return None
    if any(span.low >= span.high or (span.log and span.low <= 0) for span in method_config.ranges.values()):
        raise InputError(
            f"the method {name}", "a range is empty, or is logarithmic and reaches 0", "Correct the range."
        )
    if (needed := first_task + settings.tasks) > len(plan.study.releases):
        cause = f"the search for {name} needs {needed} releases"
        remedy = "Add releases, or lower search.tasks."
        if method_config.is_tuned:
            raise InputError(config.releases, cause, remedy)
        plan.refuse(path, cause, remedy)
        return None

    def task(chooser: Chooser | None, index: int) -> Decay:
        return next(islice(tasks_of(plan, method_config, config.seeds[0], chooser), index, None))

    space, trials = _space(method_config), list[Trial]()
    label = "+".join(component.name for component in method_config.components)
    for number in range(settings.random_trials + settings.bayesian_trials):
        earlier = [] if number < settings.random_trials else list(trials)
        key = fingerprint(space, settings.seed, number, [trial.key for trial in earlier])
        message = f"propose trial {number + 1} of {label}"
        proposal = plan.add(Propose(label, key, earlier, message, method_config.ranges, number, earlier))
        trials.append(_trial(plan, task(proposal, first_task), f"trial {number + 1} of {label}"))
    finalists = []
    for place in range(settings.finalists):
        key = fingerprint([trial.key for trial in trials], place)
        message = f"pick finalist {place + 1} of {label}"
        promoted = plan.add(Promote(label, key, trials, message, trials, place))
        finalists.append((promoted, plan_validation(plan, task(promoted, needed - 1))))
    needs = [*trials, *(job for pair in finalists for job in pair)]
    key = fingerprint([job.key for job in needs])
    winner = plan.add(Winner(label, key, needs, f"pick the winner of {label}", trials, finalists))
    plan.add(
        SearchReport(
            name, fingerprint(key, config.simulated), [winner], f"write {path}", path, winner, method_config.ranges
        )
    )
    return winner


def _space(method_config: MethodConfig) -> list[Any]:
    spans = {
        name: asdict(span) | {"low": float(span.low), "high": float(span.high)}
        for name, span in method_config.ranges.items()
    }
    return [
        spans,
        [component.identity() for component in method_config.unchosen().components],
        method_config.compute_matched,
    ]


def _trial(plan: Plan[TuningSections], decay: Decay, name: str) -> Trial:
    stable, config = decay.parent, plan.study.config
    assert stable
    steps = stable.phase.steps
    pause_at = min(steps.stop, steps.start + (config.search.trial_steps or max(1, stable.phase.training.steps // 2)))
    same = {field.name: getattr(stable, field.name) for field in fields(Stable)}
    key = fingerprint(
        stable.key,
        pause_at,
        plan.of(CorpusPlan).validation_set.key,
        config.validation.seed,
        *stable.phase.other_length(),
    )
    message = f"train {name}, steps {steps.start + 1}-{pause_at}"
    return plan.add(replace(Trial(**same, pause_at=pause_at), key=key, message=message))
