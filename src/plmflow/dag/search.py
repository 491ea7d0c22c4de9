"""The jobs of the hyperparameter search (CoPeP, section 4.4).

The graph is fixed beforehand, and only the values are found as it runs. A trial is the method's real run,
paused, so a finalist resumes its trial and the winner's runs are the tuned method's.
"""

from dataclasses import asdict, fields, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.dag.nodes import Decay, Job, Stable, Target, Validate
from plmflow.dag.training import plan_validation, tasks_of
from plmflow.methods.base import Range
from plmflow.methods.recipe import Recipe

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan


_GIVE_RANGES = "If it continues from year to year, give its entry 'ranges: {HYPERPARAMETER: [LOW, HIGH]}'."


class Trial(Stable):
    rule, module = "trial", "training.trial"
    pause_at: int


class Propose(Job):
    rule, module = "choose", "training.search"
    ranges: dict[str, Range]
    number: int
    earlier: list[Trial]
    """Empty for a random draw."""


class Promote(Job):
    rule, module = "choose", "training.search"
    trials: list[Trial]
    place: int


class Winner(Job):
    rule, module = "choose", "training.search"
    trials: list[Trial]
    finalists: list[tuple[Promote, Validate]]


class SearchReport(Target):
    rule, module = "search_report", "training.search"
    winner: Winner
    ranges: dict[str, Range]


def plan_search(plan: "Plan", name: str) -> Winner | None:
    config, recipe = plan.study.config, plan.study.recipes[name]
    settings = config.search
    path = paths.RESULTS / "search" / f"{name}.json"
    first_task = 0 if recipe.acts_on_first_task else 1
    if not (recipe.ranges and recipe.continues):
        plan.refuse(path, f"{name} has no hyperparameter to search", _GIVE_RANGES)
        return None
    if any(span.low >= span.high or (span.log and span.low <= 0) for span in recipe.ranges.values()):
        raise InputError(
            f"the method {name}", "a range is empty, or is logarithmic and reaches 0", "Correct the range."
        )
    if (needed := first_task + settings.tasks) > len(plan.study.releases):
        cause = f"the search for {name} needs {needed} releases"
        remedy = "Add releases, or lower search.tasks."
        if recipe.is_tuned:
            raise InputError(config.releases, cause, remedy)
        plan.refuse(path, cause, remedy)
        return None

    def task(chooser: Job | None, index: int) -> Decay:
        return next(islice(tasks_of(plan, recipe, config.seeds[0], chooser), index, None))

    space, trials = _space(recipe), list[Trial]()
    label = "+".join(part.name for part in recipe.parts)
    for number in range(settings.random_trials + settings.bayesian_trials):
        earlier = [] if number < settings.random_trials else list(trials)
        key = fingerprint(space, settings.seed, number, [trial.key for trial in earlier])
        message = f"propose trial {number + 1} of {label}"
        proposal = plan.add(Propose(label, key, earlier, message, recipe.ranges, number, earlier))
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
        SearchReport(name, fingerprint(key, config.simulated), [winner], f"write {path}", path, winner, recipe.ranges)
    )
    return winner


def _space(recipe: Recipe) -> list[Any]:
    spans = {
        name: asdict(span) | {"low": float(span.low), "high": float(span.high)} for name, span in recipe.ranges.items()
    }
    return [spans, [part.identity() for part in recipe.unchosen().parts], recipe.compute_matched]


def _trial(plan: "Plan", decay: Decay, name: str) -> Trial:
    stable, config = decay.parent, plan.study.config
    assert stable
    steps = stable.phase.steps
    pause_at = min(steps.stop, steps.start + (config.search.trial_steps or max(1, config.training.steps // 2)))
    same = {field.name: getattr(stable, field.name) for field in fields(Stable)}
    key = fingerprint(stable.key, pause_at, plan.validation_set.key, config.validation.seed)
    message = f"train {name}, steps {steps.start + 1}-{pause_at}"
    return plan.add(replace(Trial(**same, pause_at=pause_at), key=key, message=message))
