"""CoPeP's side experiments, and the published checkpoints that it is compared with."""

from itertools import combinations_with_replacement
from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.config import ModelConfig
from plmflow.core.fingerprint import fingerprint
from plmflow.dag.benchmarks import evaluations_of
from plmflow.dag.nodes import Reference, Result, ValidatePublished
from plmflow.dag.training import plan_result

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan


def plan_intersections(plan: "Plan", section: str, years: tuple[str, ...], model: ModelConfig) -> list[Result]:
    """Section 3.5 and appendix F.3. A year with itself is the whole release."""
    config, results = plan.study.config, []
    for earlier, later in combinations_with_replacement(dict.fromkeys(years), 2):
        is_whole = earlier == later
        corpus = plan.corpus(later, "release") if is_whole else plan.corpus(later, "intersection", other=earlier)
        label = later if is_whole else f"{earlier}-{later}"
        runs = [plan.new_model(label, corpus, model, config.training, seed) for seed in config.seeds]
        path = paths.RESULTS / section / f"{earlier}-{later}.json"
        results.append(plan_result(plan, path, {"years": [earlier, later]}, later, runs, with_benchmarks=False))
    return results


def plan_schedules(plan: "Plan") -> list[Result]:
    """Appendix F.1: the first task under either schedule."""
    config = plan.study.config
    year = plan.study.releases[0].year
    results = []
    for schedule in ("wsd", "cosine"):
        training = config.training.model_copy(update={"schedule": schedule})
        runs = [plan.new_model(year, plan.corpus(year, "release"), config.model, training, s) for s in config.seeds]
        path = Path(paths.RESULTS, "schedules", f"{schedule}.json")
        heading = {"year": year, "schedule": schedule}
        results.append(plan_result(plan, path, heading, year, runs, with_benchmarks=False))
    return results


def plan_reference(plan: "Plan", name: str) -> Reference:
    config, proteins = plan.study.config, plan.validation_set
    weights = plan.published(config.references[name])
    path = paths.RESULTS / "references" / f"{name}.json"
    key = fingerprint(weights.key, proteins.key, config.validation.seed, config.model.max_length)
    validation = plan.add(ValidatePublished(name, key, [weights, proteins], f"validate {name}", weights, proteins))
    evaluations = evaluations_of(plan, weights)
    needs = [weights, validation, *evaluations]
    key = fingerprint([job.key for job in needs], config.references[name], config.simulated)
    return plan.add(Reference(name, key, needs, f"write {path}", path, validation, evaluations))
