"""The kinds of job of the exposure study."""

from plmflow.dag.benchmarks import Evaluate, ReadBenchmark
from plmflow.dag.nodes import Decay, Download, Ingest, Job, Search, Target


class ReadQueries(Job):
    """Its folder is a `QuerySet`: a file's proteins, a benchmark's, or a sample of a layer's."""

    rule, module = "exposure_set", "exposure.queries"
    source: Download | ReadBenchmark | Ingest


class FindRelatives(Job):
    rule, module = "exposure_search", "exposure.search"
    queries: ReadQueries
    layer: Ingest


class Tally(Job):
    """It answers for its last release and for every earlier one."""

    rule, module = "exposure_tally", "exposure.tally"
    searches: list[FindRelatives]
    decontamination: list[Search]

    @property
    def queries(self) -> ReadQueries:
        return self.searches[0].queries


class Table(Target):
    rule, module = "exposure_table", "exposure.report"
    tally: Tally
    runs: dict[tuple[str, str], Decay]
    """By year and method. They are not needed, only what they would draw from."""


class Timeline(Target):
    rule, module = "exposure_timeline", "exposure.report"
    searches: dict[str, list[FindRelatives]]
    """By test set."""


class ChooseTemporal(Job):
    """Its folder is a `QuerySet`, whose tasks are the years in which its proteins came."""

    rule, module = "temporal_set", "exposure.temporal"
    searches: list[list[FindRelatives]]
    """For each later release's candidates, in each release up to the year."""


class Losses(Job):
    rule, module = "exposure_losses", "exposure.losses"
    run: Decay
    queries: ReadQueries | ChooseTemporal


class Scores(Target):
    rule, module = "exposure_scores", "exposure.scores"
    year: str
    method: str
    runs: list[Decay]
    """One for each seed."""
    tallies: dict[str, Tally]
    evaluations: list[dict[str, Evaluate | Losses]]
    """For each seed, by test set."""


class Jump(Target):
    rule, module = "exposure_jump", "exposure.jump"
    years: tuple[str, str]
    method: str
    tally: Tally
    runs: tuple[Decay, Decay]
    """The first seed's."""
    evaluations: tuple[list[Evaluate], list[Evaluate]]
    """In either year, for each seed."""


class TemporalFasta(Target):
    rule, module = "temporal_fasta", "exposure.temporal"
    chosen: ChooseTemporal


class TemporalScore(Target):
    rule, module = "temporal_score", "exposure.temporal"
    method: str
    chosen: ChooseTemporal
    losses: list[Losses]
    """One for each seed."""
