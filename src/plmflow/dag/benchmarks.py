"""The jobs that score checkpoints on benchmarks. No training run needs any of them."""

from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.config.benchmarks import BENCHMARK_NAMES, BenchmarkName
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.dag.nodes import Decay, Job, Model, ReadValidationSet, Target
from plmflow.evaluation import PROTOCOL_VERSION

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan

WITH_WIN_RATES: tuple[BenchmarkName, ...] = ("proteingym", "peer", "dgeb")
COMPOSITION = paths.RESULTS / "validation" / "lineages.json"


class ReadBenchmark(Job):
    rule, module = "benchmark_data", "evaluation.benchmark_data"
    name: BenchmarkName
    source: str
    """A local folder, or empty for the pinned download."""
    proteins: ReadValidationSet | None

    def local_sources(self) -> list[str]:
        return [self.source]


class Evaluate(Job):
    """A rule for each benchmark, since their costs differ so."""

    module = "evaluation.benchmark"
    model: Model
    data: ReadBenchmark


class ProteinGym(Evaluate):
    rule = "proteingym"


class Peer(Evaluate):
    rule = "peer"


class Dgeb(Evaluate):
    rule = "dgeb"


class Lineages(Evaluate):
    rule = "lineages"


class Snapshots(Job):
    rule, module = "snapshots", "evaluation.benchmark"
    run: Decay
    data: ReadBenchmark


class Trajectory(Target):
    rule, module = "trajectory", "evaluation.comparison"
    year: str
    method: str
    snapshots: Snapshots


class WinRates(Target):
    rule, module = "win_rates", "evaluation.comparison"
    name: BenchmarkName
    evaluations: dict[tuple[str, str], Evaluate]
    """By year and method."""


class Composition(Target):
    rule, module = "composition", "evaluation.comparison"
    data: ReadBenchmark


_RULES = {kind.rule: kind for kind in (ProteinGym, Peer, Dgeb, Lineages)}


def data_of(plan: "Plan", name: BenchmarkName) -> ReadBenchmark:
    """Enabled or not. Its folder is a `BenchmarkData`."""
    config = plan.study.config
    source = resolve(typed, Path()) if (typed := config.benchmarks.of(name).source) else ""
    proteins = plan.validation_set if name == "lineages" else None
    contents = plan.study.signatures[source] if source else "pinned"
    key = fingerprint(name, contents, proteins and (proteins.key, config.validation.seed), PROTOCOL_VERSION)
    message = f"read the data of {name}" if source else f"fetch the data of {name}"
    return plan.add(ReadBenchmark(name, key, [proteins] if proteins else [], message, name, source, proteins))


def evaluation_of(plan: "Plan", name: BenchmarkName, model: Model) -> Evaluate:
    """Enabled or not. Its folder is an `Evaluation`."""
    data = data_of(plan, name)
    key = fingerprint(model.key, data.key, plan.study.config.benchmarks.of(name).deciding())
    return plan.add(_RULES[name](model.label, key, [model, data], f"score {model.label} on {name}", model, data))


def evaluations_of(plan: "Plan", model: Model) -> list[Job]:
    """A job for each enabled benchmark. Each one's receipt has `blocks`, which go into the model's result."""
    return [
        evaluation_of(plan, name, model) for name in BENCHMARK_NAMES if name in plan.study.config.benchmarks.enabled
    ]


def trajectory_of(plan: "Plan", year: str, method: str) -> Trajectory:
    run = _first_seed(plan, year, method)
    data = data_of(plan, "proteingym")
    key = fingerprint(run.key, data.key, plan.study.config.benchmarks.proteingym.deciding())
    needs = [*filter(None, [run.parent]), run, data]
    snapshots = plan.add(Snapshots(year, key, needs, f"score the snapshots of {year} on proteingym", run, data))
    path = paths.RESULTS / "trajectories" / year / f"{method}.json"
    key = _target_key(plan, key)
    return plan.add(Trajectory(f"{year}-{method}", key, [snapshots], f"write {path}", path, year, method, snapshots))


def win_rates_of(plan: "Plan", name: BenchmarkName) -> WinRates:
    jobs = {entry: evaluation_of(plan, name, _first_seed(plan, *entry)) for entry in plan.compared}
    key = _target_key(plan, [(*entry, job.key) for entry, job in jobs.items()])
    path = paths.RESULTS / "win_rates" / f"{name}.json"
    needs = list(dict.fromkeys(jobs.values()))
    return plan.add(WinRates(name, key, needs, f"write {path}", path, name, jobs))


def composition_of(plan: "Plan") -> Composition:
    data = data_of(plan, "lineages")
    return plan.add(
        Composition("lineages", _target_key(plan, data.key), [data], f"write {COMPOSITION}", COMPOSITION, data)
    )


def plan_comparisons(plan: "Plan") -> None:
    """The targets that are made of many checkpoints, or of none. They do not depend on what is enabled."""
    for year, method in plan.results:
        trajectory_of(plan, year, method)
    for name in WITH_WIN_RATES:
        win_rates_of(plan, name)
    composition_of(plan)


def _first_seed(plan: "Plan", year: str, method: str) -> Decay:
    return plan.results[year, method].validations[0].run


def _target_key(plan: "Plan", needed: object) -> str:
    return fingerprint(needed, plan.study.config.simulated)
