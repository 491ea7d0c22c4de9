"""The kinds of job in the leakage study."""

from pathlib import Path

from plmflow.core.config.leakage import Condition
from plmflow.dag.nodes import CorpusJob, Download, Job, Model, Stable, Target
from plmflow.dag.splits import Choose, Report


class ReadPfam(Job):
    rule, module = "leakage_pfam", "leakage.data"
    profiles: Download
    clans: Download


class Proteins(Job):
    rule, module = "leakage_proteins", "leakage.data"


class StoreProteins(Proteins):
    source: Job
    file_name: str | None
    """Of a FASTA file in the source's folder; None if that is a layer."""


class StoreMonitored(Proteins):
    """The validation proteins, as pretraining's metrics read them."""

    proteins: StoreProteins


class Share(Job):
    """One of several jobs that fill the same folder."""

    index: int
    count: int


class Label(Share):
    rule, module = "leakage_label", "leakage.data"
    proteins: StoreProteins
    pfam: ReadPfam


class FindHomologs(Share):
    """Of the test set: among `proteins`, or else among what the split removed."""

    rule, module = "leakage_homologs", "leakage.homologs"
    choice: Choose
    test: StoreProteins
    proteins: StoreProteins | None


class Mix(CorpusJob):
    rule, module = "leakage_corpus", "leakage.corpus"
    base: StoreProteins
    condition: Condition
    leak: StoreProteins | FindHomologs | None


class Augment(Job):
    rule, module = "head_examples", "leakage.head"
    train: Label


class TrainHead(Job):
    rule, module = "head", "leakage.head"
    examples: Augment
    model: Model | Stable
    step: int | None
    """None for a published model."""


class ScoreHead(Job):
    rule, module = "head_score", "leakage.head_score"
    head: TrainHead
    train: StoreProteins
    held_out: dict[str, Label]

    def matches_file(self, set_name: str) -> Path:
        return self.folder() / f"{set_name}.parquet"


class LeakageResult(Target):
    rule, module = "leakage_result", "leakage.result"


class ConditionResult(LeakageResult):
    score: ScoreHead
    runs: list[Stable]
    corpus: Mix | None
    checkpoints: list[ScoreHead]


class Comparison(LeakageResult):
    scores: dict[str, ScoreHead]


class Datasets(LeakageResult):
    labels: dict[str, Label]
    report: Report


class HomologCount(LeakageResult):
    search: FindHomologs


class Case(Target):
    rule, module = "leakage_case", "leakage.case"
    scores: dict[str, ScoreHead]
    contrast: tuple[str, str]
    """The two models by whose difference a protein is chosen."""
    identifier: str
    test_full: Label
