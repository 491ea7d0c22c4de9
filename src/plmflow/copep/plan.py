"""The results of the continual study, of CoPeP's side experiments, and of the published checkpoints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement
from pathlib import Path

from plmflow.benchmarks.config import TEST_SETS
from plmflow.benchmarks.plan import (
    Evaluate,
    ReadBenchmark,
    Snapshots,
    data_of,
    evaluation_of,
    evaluations_of,
    snapshots_of,
)
from plmflow.copep.config import CopepSections, CopepStudy
from plmflow.core import paths
from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.plan import CorpusPlan
from plmflow.methods.baselines import FirstYear, Joint
from plmflow.methods.config import MethodConfig
from plmflow.models.config import ModelConfig
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.training.plan import (
    Decay,
    Validate,
    ValidatePublished,
    plan_base_validation,
    plan_new_model,
    plan_published,
    plan_validation,
    tasks_of,
)
from plmflow.training.published import framing_mark
from plmflow.tuning.plan import plan_search

_MOST_NAMES = 2
COMPOSITION = paths.RESULTS / "validation" / "lineages.json"


class ModelResult(Target):
    """Gather one model's numbers, and say where they came from."""

    rule = "result"
    action = "plmflow.copep.jobs:write_result"
    is_local = True


class Result(ModelResult):
    heading: Document
    """The keys that open the result and say what it is of, such as its year and its method."""
    year: str
    """The last release, or the dataset, that the model has seen."""
    validations: list[Validate]
    """The validation of each seed's model."""
    evaluations: list[list[Evaluate]]
    """The benchmarks of each seed's model."""
    base: ValidatePublished | None
    """The validation of the checkpoint in `start_from`."""


class Reference(ModelResult):
    validation: ValidatePublished
    evaluations: list[Evaluate]


class Trajectory(Target):
    """Gather ProteinGym's averages by step."""

    rule = "trajectory"
    action = "plmflow.copep.jobs:write_comparison"
    is_local = True
    year: str
    method: str
    snapshots: Snapshots


class WinRates(Target):
    """Compare each checkpoint with those of its year, and with all."""

    rule = "win_rates"
    action = "plmflow.copep.jobs:write_comparison"
    is_local = True
    name: str
    evaluations: dict[tuple[str, str], Evaluate]
    """The evaluation of each year and method."""


class Composition(Target):
    """Count the validation proteins in each taxon."""

    rule = "composition"
    action = "plmflow.copep.jobs:write_comparison"
    is_local = True
    data: ReadBenchmark


class CopepPlan:
    def __init__(self, plan: Plan[CopepSections]) -> None:
        self._plan, config = plan, plan.study.config
        self.results = plan_results(plan, paths.RESULTS / "copep")
        """The result of each year and method. Every built-in method is planned, whether or not the config names it."""
        self.references = {name: _plan_reference(plan, name) for name in config.references}
        grid = config.intersections
        self.intersections = _plan_intersections(plan, "intersections", grid.years, config.model)
        self.large_model = _plan_intersections(plan, "large_model", grid.large_pair or (), grid.large_model)
        self.schedules = _plan_schedules(plan)
        self.trajectories = {entry: self._plan_trajectory(*entry) for entry in self.results}
        self.win_rates = {name: self._plan_win_rates(name) for name in TEST_SETS}
        data = data_of(plan, "lineages")
        key = fingerprint(data.key, config.simulated)
        self.composition = plan.add(Composition("lineages", key, [data], f"write {COMPOSITION}", COMPOSITION, data))

        named = [run for entry in self.compared for run in self.runs(*entry)]
        plan.groups["corpora"] = list(dict.fromkeys(corpus for run in named for corpus in run.every_corpus()))
        plan.groups["intersections"] = self.intersections
        plan.offer(r"results/(?:copep/[^/]+|search)/(.*)\.json", "method", plan.study.method_configs)
        plan.offer(r"results/references/(.*)\.json", "reference", self.references)
        for section, results in (("intersections", self.intersections), ("large_model", self.large_model)):
            plan.offer(rf"results/{section}/(.*)\.json", "configured pair", [job.path.stem for job in results])

    @property
    def compared(self) -> list[tuple[str, str]]:
        """The results of each method that the config names, by year."""
        return compared_years(self._plan.study, self._plan.study.config.methods)

    def runs(self, year: str, method: str) -> list[Decay]:
        """Return the last training job of each seed's model."""
        return [validation.run for validation in self.results[year, method].validations]

    def _plan_trajectory(self, year: str, method: str) -> Trajectory:
        snapshots = snapshots_of(self._plan, year, self.runs(year, method)[0])
        path = paths.RESULTS / "trajectories" / year / f"{method}.json"
        label, key = f"{year}-{method}", fingerprint(snapshots.key, self._plan.study.config.simulated)
        return self._plan.add(Trajectory(label, key, [snapshots], f"write {path}", path, year, method, snapshots))

    def _plan_win_rates(self, name: str) -> WinRates:
        jobs = {entry: evaluation_of(self._plan, name, self.runs(*entry)[0]) for entry in self.compared}
        key = fingerprint([(*entry, job.key) for entry, job in jobs.items()], self._plan.study.config.simulated)
        path = paths.RESULTS / "win_rates" / f"{name}.json"
        return self._plan.add(
            WinRates(name, key, list(dict.fromkeys(jobs.values())), f"write {path}", path, name, jobs)
        )


def compared_years(study: CopepStudy, names: Iterable[str]) -> list[tuple[str, str]]:
    """List each year of these methods. The two long baselines count only in the last."""
    years, methods = [release.year for release in study.releases], study.method_configs
    is_long = {name: methods[name].is_a(Joint) or methods[name].is_a(FirstYear) for name in names}
    return [(year, name) for name in is_long for year in (years[-1:] if is_long[name] else years)]


def plan_results(plan: Plan[CopepSections], folder: Path) -> dict[tuple[str, str], Result]:
    """Plan the result of each year and method."""
    study, results = plan.study, {}
    for name, method in study.method_configs.items():
        winner = plan_search(plan, name) if method.is_tuned or plan is plan.main else None
        by_seed = [
            list(tasks_of(plan, method, seed, winner if method.is_tuned else None)) for seed in study.config.seeds
        ]
        for release, runs in zip(study.releases, zip(*by_seed, strict=True), strict=True):
            heading = {"year": release.year, "release": release.release, "method": name}
            path = folder / release.year / f"{name}.json"
            results[release.year, name] = _plan_result(plan, path, heading, release.year, runs)
    _name_methods_in_messages(plan, results)
    return results


def _name_methods_in_messages(plan: Plan[CopepSections], results: Mapping[tuple[str, str], Result]) -> None:
    """Say which methods, and which seed, each run and each of its evaluations is for."""
    config, served = plan.study.config, defaultdict[Job, dict[str, int]](dict)
    for (_, method), result in results.items():
        for validation, evaluations in zip(result.validations, result.evaluations, strict=True):
            jobs: list[Job | None] = [validation.run.parent, validation.run, validation, *evaluations]
            for job in filter(None, jobs):
                served[job].setdefault(method, validation.run.phase.seed)
    for job, seeds in served.items():
        methods = [method for method in seeds if method in config.methods] or list(seeds)
        whose = " and ".join(methods) if len(methods) <= _MOST_NAMES else f"{len(methods)} methods"
        plan.details.setdefault(job, f", for {whose}" + (f", seed {seeds[methods[0]]}" if config.seeds[1:] else ""))


def _plan_result(
    plan: Plan[CopepSections],
    path: Path,
    heading: Document,
    year: str,
    runs: Sequence[Decay],
    with_benchmarks: bool = True,
) -> Result:
    """Plan a model's result, given its last training job for each seed."""
    validations = [plan_validation(plan, run) for run in runs]
    evaluations = [evaluations_of(plan, run) if with_benchmarks else [] for run in runs]
    base = plan_base_validation(plan, runs[0])
    needs = [
        *validations,
        *runs,
        *(job for jobs in evaluations for job in jobs),
        *([base, base.weights] if base else []),
    ]
    # A shared run is planned once, under whichever method came first.
    method_config = plan.study.method_configs.get(heading.get("method", ""), MethodConfig())
    key = fingerprint(
        [job.key for job in needs], method_config.hyperparameters(), method_config.is_tuned, plan.study.config.simulated
    )
    return plan.add(
        Result(f"{year}-{path.stem}", key, needs, f"write {path}", path, heading, year, validations, evaluations, base)
    )


def _plan_intersections(
    plan: Plan[CopepSections], section: str, years: tuple[str, ...], model: ModelConfig
) -> list[Result]:
    """Plan the models of CoPeP's section 3.5 and appendix F.3. A year with itself is the whole release."""
    config, results = plan.study.config, []
    for earlier, later in combinations_with_replacement(dict.fromkeys(years), 2):
        is_whole = earlier == later
        corpus = (
            plan.of(CorpusPlan).corpus(later, "release")
            if is_whole
            else plan.of(CorpusPlan).corpus(later, "intersection", other=earlier)
        )
        label = later if is_whole else f"{earlier}-{later}"
        mix = plan.of(CorpusPlan).mix(config.data)
        runs = [plan_new_model(plan, label, corpus, model, config.training, seed, mix=mix) for seed in config.seeds]
        path = paths.RESULTS / section / f"{earlier}-{later}.json"
        results.append(_plan_result(plan, path, {"years": [earlier, later]}, later, runs, with_benchmarks=False))
    return results


def _plan_schedules(plan: Plan[CopepSections]) -> list[Result]:
    """Plan the first task under either schedule, as in CoPeP's appendix F.1."""
    config = plan.study.config
    year = plan.study.releases[0].year
    results = []
    for schedule in ("wsd", "cosine"):
        training = config.training.model_copy(update={"schedule": schedule})
        corpus, mix = plan.of(CorpusPlan).corpus(year, "release"), plan.of(CorpusPlan).mix(config.data)
        runs = [plan_new_model(plan, year, corpus, config.model, training, seed, mix=mix) for seed in config.seeds]
        path = Path(paths.RESULTS, "schedules", f"{schedule}.json")
        heading = {"year": year, "schedule": schedule}
        results.append(_plan_result(plan, path, heading, year, runs, with_benchmarks=False))
    return results


def _plan_reference(plan: Plan[CopepSections], name: str) -> Reference:
    config, proteins = plan.study.config, plan.of(CorpusPlan).validation_set
    weights = plan_published(plan, config.references[name])
    path = paths.RESULTS / "references" / f"{name}.json"
    length = config.model.max_length
    key = fingerprint(weights.key, proteins.key, config.validation.seed, length, *framing_mark(weights.name, length))
    validation = plan.add(ValidatePublished(name, key, [weights, proteins], f"validate {name}", weights, proteins))
    evaluations = evaluations_of(plan, weights)
    needs = [weights, validation, *evaluations]
    key = fingerprint([job.key for job in needs], config.references[name], config.simulated)
    return plan.add(Reference(name, key, needs, f"write {path}", path, validation, evaluations))
