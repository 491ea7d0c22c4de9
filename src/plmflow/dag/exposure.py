"""The jobs of the exposure study. No training run needs any of them."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core.config import Source
from plmflow.core.config.benchmarks import BenchmarkName
from plmflow.core.fingerprint import fingerprint
from plmflow.dag import exposure_nodes as jobs
from plmflow.dag.benchmarks import Evaluate, ReadBenchmark, data_of, evaluation_of
from plmflow.dag.nodes import Decay, Download, Ingest, Job
from plmflow.exposure import DEFINITIONS_VERSION, RESULTS
from plmflow.exposure.criteria import Criteria, counting_settings

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan

BENCHMARKS: tuple[BenchmarkName, ...] = ("proteingym", "peer", "dgeb")
TIMELINE = RESULTS / "timeline.json"


def plan_exposure(plan: "Plan") -> None:
    """Every test set's targets."""
    planner = _Planner(plan)
    years, methods = planner.years, list(plan.study.recipes)
    for name in planner.queries:
        planner.table(name)
    planner.timeline()
    for year, method in plan.results:
        planner.scores(year, method)
    for earlier, later in pairwise(years):
        planner.temporal(earlier)
        for method in methods:
            planner.jump((earlier, later), method)

    no_later = f"no release follows {years[-1]}", "Ask for an earlier year's temporal test set."
    plan.refuse(RESULTS / "temporal" / f"{years[-1]}.fasta", *no_later)
    for method in methods:
        plan.refuse(_path("temporal", years[-1], method), *no_later)
        plan.refuse(_path("jumps", years[0], method), f"no release precedes {years[0]}", "Ask for a later year.")
    plan.refuse(
        RESULTS / "lineages.parquet", "its proteins are the validation set's", f"Ask for {RESULTS}/validation.parquet."
    )


def data_targets(plan: "Plan") -> list[str]:
    """All that needs no training."""
    return [*(str(RESULTS / f"{name}.parquet") for name in _in_use(plan)), str(TIMELINE)]


def score_targets(plan: "Plan") -> list[str]:
    """For the checkpoints that the study compares, so that nothing else is trained for them."""
    compared = plan.compared
    years = [release.year for release in plan.study.releases]
    targets = [_path("scores", year, method) for year, method in compared]
    if "proteingym" in _in_use(plan):
        before = {later: earlier for earlier, later in pairwise(years)}
        targets += [_path("jumps", year, method) for year, method in compared if (before.get(year), method) in compared]
    return list(map(str, targets))


def _in_use(plan: "Plan") -> list[str]:
    config = plan.study.config
    enabled = [name for name in BENCHMARKS if name in config.benchmarks.enabled]
    return ["validation", *enabled, *config.exposure.test_sets]


def _path(section: str, year: str, method: str) -> Path:
    return RESULTS / section / year / f"{method}.json"


class _Planner:
    def __init__(self, plan: "Plan") -> None:
        self._plan, self._config = plan, plan.study.config
        self.years = [release.year for release in plan.study.releases]
        self._criteria = Criteria.of(self._config).deciding()
        # Each is asked for by many targets, and every job plans them all.
        self._search = cache(self._new_search)
        self._tally = cache(self._new_tally)
        self._evaluation = cache(self._new_evaluation)
        own = {name: Source(source=source) for name, source in self._config.exposure.test_sets.items()}
        # The stored validation set has no identifiers, so its file is read again, like a user's.
        files = {
            name: plan.download(name, source, self._config.sources.database, "collection")
            for name, source in ({"validation": self._config.validation} | own).items()
        }
        sources: dict[str, Download | ReadBenchmark] = {**files, **{name: data_of(plan, name) for name in BENCHMARKS}}
        self.queries = {name: self._queries(name, source) for name, source in sources.items()}

    def table(self, name: str) -> None:
        tally = self._tally(name, self.years[-1])
        path = RESULTS / f"{name}.parquet"
        runs = {(year, method): self._runs(year, method)[0] for year in self.years for method in self._config.methods}
        key = self._key([tally], self.years, [(*entry, run.key) for entry, run in runs.items()])
        self._plan.add(jobs.Table(name, key, [tally.queries, tally], f"write {path}", path, tally, runs))

    def timeline(self) -> None:
        searches = {name: self._searches(self.queries[name], self.years[-1]) for name in _in_use(self._plan)}
        needs = [job for name in searches for job in (self.queries[name], *searches[name])]
        key = self._key(needs, list(searches), self.years, self._config.exposure.coverage)
        self._plan.add(jobs.Timeline("timeline", key, needs, f"write {TIMELINE}", TIMELINE, searches))

    def scores(self, year: str, method: str) -> None:
        runs = self._runs(year, method)
        path = _path("scores", year, method)
        tallies = {name: self._tally(name, year) for name in _in_use(self._plan)}
        evaluations = [
            {
                name: self._evaluation(name, run) if name in BENCHMARKS else self._losses(run, self.queries[name])
                for name in tallies
            }
            for run in runs
        ]
        needs: list[Job] = [job for tally in tallies.values() for job in (tally.queries, tally)]
        needs += [*runs, *_choosers(runs), *(job for of_seed in evaluations for job in of_seed.values())]
        key, label = self._key(needs, list(tallies)), f"{year}-{method}"
        self._plan.add(jobs.Scores(label, key, needs, f"write {path}", path, year, method, runs, tallies, evaluations))

    def jump(self, years: tuple[str, str], method: str) -> None:
        tally = self._tally("proteingym", years[1])
        path = _path("jumps", years[1], method)
        earlier, later = (self._runs(year, method) for year in years)
        before, after = ([self._evaluation("proteingym", run) for run in runs] for runs in (earlier, later))
        needs = [tally.queries, tally, *_choosers([*earlier, *later]), *before, *after]
        key = self._key(needs, years, self._config.exposure.close, self._config.exposure.growth)
        about = years, method, tally, (earlier[0], later[0]), (before, after)
        self._plan.add(jobs.Jump(f"{years[1]}-{method}", key, needs, f"write {path}", path, *about))

    def temporal(self, year: str) -> None:
        later = [self._plan.layers[name] for name in self.years[self.years.index(year) + 1 :]]
        # Each release's sample is its own query set, so that it serves every earlier year and outlasts a new release.
        sampling = self._config.exposure.candidates, self._criteria["evalue"], self._criteria["db_size"]
        samples = [self._queries(f"new-{layer.label}", layer, layer.label, sampling) for layer in later]
        searches = [self._searches(sample, year) for sample in samples]
        needs = [*samples, *(search for of_sample in searches for search in of_sample)]
        message = f"choose the temporal test set of {year}"
        path = RESULTS / "temporal" / f"{year}.fasta"
        chosen = self._plan.add(jobs.ChooseTemporal(year, _key_of(needs), needs, message, searches))
        fasta = self._plan.add(jobs.TemporalFasta(year, self._key([chosen]), [chosen], f"write {path}", path, chosen))
        for method in self._plan.study.recipes:
            runs = self._runs(year, method)
            path = _path("temporal", year, method)
            losses = [self._losses(run, chosen) for run in runs]
            wanted = [fasta, chosen, *runs, *losses]
            key = self._key(wanted)
            self._plan.add(jobs.TemporalScore(year, key, wanted, f"write {path}", path, method, chosen, losses))

    def _queries(self, label: str, source: Download | ReadBenchmark | Ingest, *settings: object) -> jobs.ReadQueries:
        key = _key_of([source], settings)
        return self._plan.add(jobs.ReadQueries(label, key, [source], f"list the proteins of {label}", source))

    def _layers(self, year: str) -> list[Ingest]:
        return self._plan.layers[year].history

    def _searches(self, queries: jobs.ReadQueries, year: str) -> list[jobs.FindRelatives]:
        return [self._search(queries, layer) for layer in self._layers(year)]

    def _new_search(self, queries: jobs.ReadQueries, layer: Ingest) -> jobs.FindRelatives:
        label = f"{queries.label}-{layer.label}"
        key = _key_of([queries, layer], self._criteria)
        message = f"date the relatives of {queries.label}: search {layer.label}"
        return self._plan.add(jobs.FindRelatives(label, key, [queries, layer], message, queries, layer))

    def _new_tally(self, name: str, year: str) -> jobs.Tally:
        searches = self._searches(self.queries[name], year)
        layers = self._layers(year)
        leaks = [self._plan.searches[layer.label] for layer in layers]
        needs = [*layers, *searches, *leaks]
        key = _key_of(needs, counting_settings(self._config))
        message = f"count the relatives of {name} up to {year}"
        return self._plan.add(jobs.Tally(f"{name}-{year}", key, needs, message, searches, leaks))

    def _new_evaluation(self, name: BenchmarkName, run: Decay) -> Evaluate:
        return evaluation_of(self._plan, name, run)

    def _losses(self, run: Decay, queries: jobs.ReadQueries | jobs.ChooseTemporal) -> jobs.Losses:
        name = queries.label if isinstance(queries, jobs.ReadQueries) else f"after-{queries.label}"
        key = _key_of([run, queries], self._config.validation.seed)
        message = f"score {run.label} on {name}, by protein"
        return self._plan.add(jobs.Losses(f"{name}-{run.label}", key, [run, queries], message, run, queries))

    def _runs(self, year: str, method: str) -> list[Decay]:
        return [validation.run for validation in self._plan.results[year, method].validations]

    def _key(self, needs: Sequence[Job], *settings: object) -> str:
        """A target's."""
        return _key_of(needs, settings, self._config.simulated)


def _key_of(needs: Sequence[Job], *settings: object) -> str:
    return fingerprint([job.key for job in needs], settings, DEFINITIONS_VERSION)


def _choosers(runs: Sequence[Decay]) -> list[Job]:
    return list(dict.fromkeys(run.lesson.chooser for run in runs if run.lesson.chooser))
