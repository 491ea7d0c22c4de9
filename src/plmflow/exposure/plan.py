"""The jobs of the exposure study. A training run needs its searches only for `decontamination.against`."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from plmflow.benchmarks.config import TEST_SETS
from plmflow.benchmarks.plan import Evaluate, ReadBenchmark, data_of, evaluation_of
from plmflow.copep.plan import CopepPlan
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.plan import BuildCorpus, CorpusPlan
from plmflow.exposure import DEFINITIONS_VERSION, RESULTS
from plmflow.exposure.config import Criteria, ExposureSections, counting_settings
from plmflow.ledger.plan import Download, Ingest, LedgerPlan
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.sources.config import Source
from plmflow.training.plan import Decay


class ReadQueries(Job):
    """List a test set's proteins: those of a file or a benchmark, or a sample of a layer's."""

    rule = "exposure_set"
    action = "plmflow.exposure.jobs:list_queries"
    source: Download | ReadBenchmark | Ingest


class FindRelatives(Job):
    """Search a layer's new sequences for relatives of a test set."""

    rule = "exposure_search"
    action = "plmflow.exposure.jobs:find_relatives"
    resumes = True
    queries: ReadQueries
    layer: Ingest


class Tally(Job):
    """Count each protein's relatives by their closeness and their past, for a release and all before it."""

    rule = "exposure_tally"
    action = "plmflow.exposure.jobs:count_relatives"
    searches: list[FindRelatives]
    decontamination: list[Job]
    in_datasets: list[FindRelatives]
    """The searches of the datasets that training draws from."""
    filtered: dict[str, BuildCorpus]
    """For each setting of the filters that a year has, one corpus that has it."""

    @property
    def queries(self) -> ReadQueries:
        return self.searches[0].queries


class ExposureTable(Target):
    """List each protein's relatives in each release, and in what each method could train on."""

    rule = "exposure_table"
    action = "plmflow.exposure.jobs:write_report"
    tally: Tally
    runs: dict[tuple[str, str], Decay]
    """The runs of each year and method. The job needs only what they would draw from, and not the runs themselves."""


class Timeline(Target):
    """Count how many of each test set's proteins had a relative by each year."""

    rule = "exposure_timeline"
    action = "plmflow.exposure.jobs:write_report"
    searches: dict[str, list[FindRelatives]]
    """The searches of each test set."""


class ChooseTemporal(Job):
    """Keep the later proteins that had no relative up to a year, grouped by the year in which they came."""

    rule = "temporal_set"
    action = "plmflow.exposure.jobs:write_temporal"
    searches: list[list[FindRelatives]]
    """The searches for each later release's candidates, in each release up to the year."""


class Losses(Job):
    """Measure a checkpoint's loss on each protein of a test set."""

    rule = "exposure_losses"
    action = "plmflow.exposure.jobs:score_by_protein"
    run: Decay
    queries: ReadQueries | ChooseTemporal


class Scores(Target):
    """Group a checkpoint's scores by how close its training could come to each protein."""

    rule = "exposure_scores"
    action = "plmflow.exposure.jobs:write_scores"
    year: str
    method: str
    runs: list[Decay]
    """The model's last training job, for each seed."""
    tallies: dict[str, Tally]
    evaluations: list[dict[str, Evaluate | Losses]]
    """Each seed's evaluations, by test set."""


class Jump(Target):
    """Compare a year's change on ProteinGym where close relatives were gained with that elsewhere."""

    rule = "exposure_jump"
    action = "plmflow.exposure.jobs:write_jump"
    is_local = True
    years: tuple[str, str]
    method: str
    tally: Tally
    runs: tuple[Decay, Decay]
    """The first seed's training jobs."""
    evaluations: tuple[list[Evaluate], list[Evaluate]]
    """The evaluations in either year, for each seed."""


class TemporalFasta(Target):
    """Write a year's temporal test set."""

    rule = "temporal_fasta"
    action = "plmflow.exposure.jobs:write_temporal"
    is_local = True
    chosen: ChooseTemporal


class TemporalScore(Target):
    """Gather a checkpoint's perplexity on its year's temporal test set."""

    rule = "temporal_score"
    action = "plmflow.exposure.jobs:write_temporal"
    is_local = True
    method: str
    chosen: ChooseTemporal
    losses: list[Losses]
    """The losses of each seed's model."""


TIMELINE = RESULTS / "timeline.json"


def plan_exclusions(plan: Plan[ExposureSections]) -> None:
    """Have the corpora leave out the relatives of `decontamination.against`, as exposure's own searches find them."""
    for name in plan.study.config.excluded_test_sets():
        for label, layer in plan.of(LedgerPlan).layers.items():
            searches = plan.of(_Searches)
            plan.of(CorpusPlan).also_leave_out(label, searches.search(searches.queries[name], layer))


def plan_exposure(plan: Plan[ExposureSections]) -> None:
    """Plan the targets of every test set."""
    planner = _Planner(plan)
    years, methods = planner.years, list(plan.study.method_configs)
    for name in planner.queries:
        planner.table(name)
    planner.timeline()
    for year, method in plan.of(CopepPlan).results:
        planner.scores(year, method)
    for earlier, later in pairwise(years):
        planner.temporal(earlier)
        for method in methods:
            planner.jump((earlier, later), method)
    plan.groups["exposure"] = [*map(plan.job_for, _data_targets(plan))]
    plan.groups["exposure_effects"] = [*map(plan.job_for, _score_targets(plan))]

    no_later = f"no release follows {years[-1]}", "Ask for an earlier year's temporal test set."
    plan.refuse(RESULTS / "temporal" / f"{years[-1]}.fasta", *no_later)
    for method in methods:
        plan.refuse(_path("temporal", years[-1], method), *no_later)
        plan.refuse(_path("jumps", years[0], method), f"no release precedes {years[0]}", "Ask for a later year.")
    plan.refuse(
        RESULTS / "lineages.parquet", "its proteins are the validation set's", f"Ask for {RESULTS}/validation.parquet."
    )


def _data_targets(plan: Plan[ExposureSections]) -> list[str]:
    """List the targets that need no training."""
    return [*(str(RESULTS / f"{name}.parquet") for name in _in_use(plan)), str(TIMELINE)]


def _score_targets(plan: Plan[ExposureSections]) -> list[str]:
    """List the targets of the checkpoints that the study compares, so that nothing else is trained for them."""
    compared = plan.of(CopepPlan).compared
    years = [release.year for release in plan.study.releases]
    targets = [_path("scores", year, method) for year, method in compared]
    if "proteingym" in _in_use(plan):
        before = {later: earlier for earlier, later in pairwise(years)}
        targets += [_path("jumps", year, method) for year, method in compared if (before.get(year), method) in compared]
    return list(map(str, targets))


def _in_use(plan: Plan[ExposureSections]) -> list[str]:
    config = plan.study.config
    enabled = [name for name in TEST_SETS if name in config.benchmarks.enabled]
    return ["validation", *enabled, *config.benchmarks.probes, *config.own_test_sets()]


def _path(section: str, year: str, method: str) -> Path:
    return RESULTS / section / year / f"{method}.json"


class _Searches:
    """The test sets and their searches, which exposure shares with `decontamination.against`."""

    def __init__(self, plan: Plan[ExposureSections]) -> None:
        self._plan, self._config = plan, plan.study.config
        self._criteria = Criteria.of(self._config).deciding()
        # Each is asked for by many targets, and every job plans them all.
        self.search = cache(self._new_search)
        own = {name: Source(source=source) for name, source in self._config.own_test_sets().items()}
        # The stored validation set has no identifiers, so its file is read again, like a user's.
        files = {
            name: plan.of(LedgerPlan).download(name, source, self._config.sources.database, "collection")
            for name, source in ({"validation": self._config.validation} | own).items()
        }
        benchmarks = {name: data_of(plan, name) for name in self._config.benchmarks.test_sets()}
        sources: dict[str, Download | ReadBenchmark] = {**files, **benchmarks}
        self.queries = {name: self.queries_of(name, source) for name, source in sources.items()}

    def queries_of(self, label: str, source: Download | ReadBenchmark | Ingest, *settings: object) -> ReadQueries:
        key = _key_of([source], settings)
        return self._plan.add(ReadQueries(label, key, [source], f"list the proteins of {label}", source))

    def _new_search(self, queries: ReadQueries, layer: Ingest) -> FindRelatives:
        label = f"{queries.label}-{layer.label}"
        key = _key_of([queries, layer], self._criteria)
        message = f"date the relatives of {queries.label}: search {layer.label}"
        return self._plan.add(FindRelatives(label, key, [queries, layer], message, queries, layer))


class _Planner:
    def __init__(self, plan: Plan[ExposureSections]) -> None:
        self._plan, self._config = plan, plan.study.config
        self.years = [release.year for release in plan.study.releases]
        self._runs = plan.of(CopepPlan).runs
        self._criteria = Criteria.of(self._config).deciding()
        # Each is asked for by many targets, and every job plans them all.
        self._tally = cache(self._new_tally)
        self._evaluation = cache(self._new_evaluation)
        self._corpora = cache(self._corpora_up_to)
        self._search, self.queries = plan.of(_Searches).search, plan.of(_Searches).queries

    def table(self, name: str) -> None:
        tally = self._tally(name, self.years[-1])
        path = RESULTS / f"{name}.parquet"
        runs = {(year, method): self._runs(year, method)[0] for year in self.years for method in self._config.methods}
        key = self._key([tally], self.years, [(*entry, run.key) for entry, run in runs.items()])
        self._plan.add(ExposureTable(name, key, [tally.queries, tally], f"write {path}", path, tally, runs))

    def timeline(self) -> None:
        searches = {name: self._searches(self.queries[name], self.years[-1]) for name in _in_use(self._plan)}
        needs = [job for name in searches for job in (self.queries[name], *searches[name])]
        key = self._key(needs, list(searches), self.years, self._config.exposure.coverage)
        self._plan.add(Timeline("timeline", key, needs, f"write {TIMELINE}", TIMELINE, searches))

    def scores(self, year: str, method: str) -> None:
        runs = self._runs(year, method)
        path = _path("scores", year, method)
        tallies = {name: self._tally(name, year) for name in _in_use(self._plan)}
        scored = self._config.benchmarks.test_sets()
        evaluations = [
            {
                name: self._evaluation(name, run) if name in scored else self._losses(run, self.queries[name])
                for name in tallies
            }
            for run in runs
        ]
        needs: list[Job] = [job for tally in tallies.values() for job in (tally.queries, tally)]
        needs += [*runs, *_choosers(runs), *(job for of_seed in evaluations for job in of_seed.values())]
        key, label = self._key(needs, list(tallies)), f"{year}-{method}"
        self._plan.add(Scores(label, key, needs, f"write {path}", path, year, method, runs, tallies, evaluations))

    def jump(self, years: tuple[str, str], method: str) -> None:
        tally = self._tally("proteingym", years[1])
        path = _path("jumps", years[1], method)
        earlier, later = (self._runs(year, method) for year in years)
        before, after = ([self._evaluation("proteingym", run) for run in runs] for runs in (earlier, later))
        needs = [tally.queries, tally, *_choosers([*earlier, *later]), *before, *after]
        key = self._key(needs, years, self._config.exposure.close, self._config.exposure.growth)
        about = years, method, tally, (earlier[0], later[0]), (before, after)
        self._plan.add(Jump(f"{years[1]}-{method}", key, needs, f"write {path}", path, *about))

    def temporal(self, year: str) -> None:
        later = [self._plan.of(LedgerPlan).layers[name] for name in self.years[self.years.index(year) + 1 :]]
        # Each release's sample is its own query set, so that it serves every earlier year and outlasts a new release.
        sampling = self._config.exposure.candidates, self._criteria["evalue"], self._criteria["db_size"]
        samples = [self._plan.of(_Searches).queries_of(f"new-{of.label}", of, of.label, sampling) for of in later]
        searches = [self._searches(sample, year) for sample in samples]
        needs = [*samples, *(search for of_sample in searches for search in of_sample)]
        message = f"choose the temporal test set of {year}"
        path = RESULTS / "temporal" / f"{year}.fasta"
        chosen = self._plan.add(ChooseTemporal(year, _key_of(needs), needs, message, searches))
        fasta = self._plan.add(TemporalFasta(year, self._key([chosen]), [chosen], f"write {path}", path, chosen))
        for method in self._plan.study.method_configs:
            runs = self._runs(year, method)
            path = _path("temporal", year, method)
            losses = [self._losses(run, chosen) for run in runs]
            wanted = [fasta, chosen, *runs, *losses]
            key = self._key(wanted)
            self._plan.add(TemporalScore(year, key, wanted, f"write {path}", path, method, chosen, losses))

    def _layers(self, year: str) -> list[Ingest]:
        return self._plan.of(LedgerPlan).layers[year].history

    def _searches(self, queries: ReadQueries, year: str) -> list[FindRelatives]:
        return [self._search(queries, layer) for layer in self._layers(year)]

    def _corpora_up_to(self, year: str) -> list[BuildCorpus]:
        """List the corpora that any method draws from, in this year or before."""
        earlier = self.years[: self.years.index(year)]
        runs = (self._runs(year, method)[0] for method in self._plan.study.method_configs)
        own = [job for run in runs for job in run.every_corpus() if isinstance(job, BuildCorpus)]
        return [*(self._corpora(earlier[-1]) if earlier else []), *own]

    def _new_tally(self, name: str, year: str) -> Tally:
        searches, layers, corpora = self._searches(self.queries[name], year), self._layers(year), self._corpora(year)
        datasets = sorted({job.layer for job in corpora if job.is_of_a_dataset}, key=lambda layer: layer.label)
        in_datasets = [self._search(self.queries[name], layer) for layer in datasets]
        leaks = [job for layer in (layers[-1], *datasets) for job in self._plan.of(CorpusPlan).searches_behind(layer)]
        filtered = {job.filters_key: job for job in corpora if job.filters_key}
        taxa = [job.taxa for job in filtered.values() if job.taxa]
        needs = [*layers, *searches, *leaks, *datasets, *in_datasets, *taxa]
        key = _key_of(needs, counting_settings(self._config), *sorted(filtered))
        message, needs = f"count the relatives of {name} up to {year}", list(dict.fromkeys(needs))
        return self._plan.add(Tally(f"{name}-{year}", key, needs, message, searches, leaks, in_datasets, filtered))

    def _new_evaluation(self, name: str, run: Decay) -> Evaluate:
        return evaluation_of(self._plan, name, run)

    def _losses(self, run: Decay, queries: ReadQueries | ChooseTemporal) -> Losses:
        name = queries.label if isinstance(queries, ReadQueries) else f"after-{queries.label}"
        key = _key_of([run, queries], self._config.validation.seed, *run.phase.other_length())
        message = f"score {run.label} on {name}, by protein"
        return self._plan.add(Losses(f"{name}-{run.label}", key, [run, queries], message, run, queries))

    def _key(self, needs: Sequence[Job], *settings: object) -> str:
        """Return the key of a target."""
        return _key_of(needs, settings, self._config.simulated)


def _key_of(needs: Sequence[Job], *settings: object) -> str:
    return fingerprint([job.key for job in needs], settings, DEFINITIONS_VERSION)


def _choosers(runs: Sequence[Decay]) -> list[Job]:
    return list(dict.fromkeys(run.objective.chooser for run in runs if run.objective.chooser))
