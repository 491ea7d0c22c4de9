"""The kinds of job of the leakage study."""

from pathlib import Path

from plmflow.benchmarks.plan import Evaluate, ReadBenchmark
from plmflow.core.errors import InputError
from plmflow.corpus.plan import CorpusJob
from plmflow.leakage.config import Condition
from plmflow.ledger.plan import Download
from plmflow.pipeline.job import Job, Target
from plmflow.splits.plan import Choose, Report
from plmflow.training.plan import Decay, Model, Stable, StartingWeights
from plmflow.training.run import SNAPSHOTS


class ReadPfam(Job):
    """Check and store Pfam's profiles and clans."""

    rule = "leakage_pfam"
    action = "plmflow.leakage.jobs.data:store_data"
    profiles: Download
    clans: Download


class Proteins(Job):
    """Store a set of the split, or the control, in shards."""

    rule = "leakage_proteins"
    action = "plmflow.leakage.jobs.data:store_data"


class StoreProteins(Proteins):
    source: Job
    file_name: str | None
    """The name of a FASTA file in the source's folder, or None if the source is a layer."""


class StoreMonitored(Proteins):
    """Store the validation proteins in the form that pretraining's metrics read."""

    proteins: StoreProteins


class Share(Job):
    """One of several jobs that fill the same folder."""

    index: int
    count: int


class LabelDomains(Share):
    """Search a share of a set's shards with Pfam, at the gathering thresholds."""

    rule = "leakage_label"
    action = "plmflow.leakage.jobs.data:store_data"
    resumes = True
    proteins: StoreProteins
    pfam: ReadPfam


class FindHomologs(Share):
    """Find the test set's homologs in a share of the shards: of `proteins`, or else of what the split removed."""

    rule = "leakage_homologs"
    action = "plmflow.leakage.jobs.data:find_homologs"
    resumes = True
    choice: Choose
    test: StoreProteins
    proteins: StoreProteins | None


class Mix(CorpusJob):
    """Write train together with what a condition leaks into it, or write the control."""

    rule = "leakage_corpus"
    action = "plmflow.leakage.jobs.data:build_corpus"
    base: StoreProteins
    condition: Condition
    leak: StoreProteins | FindHomologs | None


class Augment(Job):
    """Augment train once, for every head."""

    rule = "head_examples"
    action = "plmflow.leakage.jobs.head:train_head"
    train: LabelDomains


class TrainHead(Job):
    """Train a head on a frozen checkpoint."""

    rule = "head"
    action = "plmflow.leakage.jobs.head:train_head"
    trains = resumes = True
    examples: Augment
    model: Model | Stable
    step: int | None
    """The checkpoint's step, or None for a published model."""

    def checkpoint(self) -> Path:
        model = self.model
        if isinstance(model, StartingWeights) or (isinstance(model, Decay) and self.step == model.phase.steps.stop):
            return model.checkpoint()
        if not (snapshot := model.folder() / SNAPSHOTS / str(self.step)).exists():
            remedy = (
                "Set leakage.training.snapshot_steps to the value that it was trained with, or to a multiple of that."
            )
            raise InputError(snapshot, f"the control kept no weights at step {self.step}", remedy)
        return snapshot


class ScoreHead(Job):
    """Measure a checkpoint's perplexities and its head's sensitivities."""

    rule = "head_score"
    action = "plmflow.leakage.jobs.head:score_head"
    head: TrainHead
    train: StoreProteins
    held_out: dict[str, LabelDomains]

    def matches_file(self, set_name: str) -> Path:
        return self.folder() / f"{set_name}.parquet"


class LeakageResult(Target):
    """Gather a condition's numbers, compare the conditions, or count the data."""

    rule = "leakage_result"
    action = "plmflow.leakage.jobs.result:write_result"
    is_local = True


class ConditionResult(LeakageResult):
    score: ScoreHead
    runs: list[Stable]
    corpus: Mix | None
    checkpoints: list[ScoreHead]


class Comparison(LeakageResult):
    scores: dict[str, ScoreHead]


class Datasets(LeakageResult):
    labels: dict[str, LabelDomains]
    report: Report


class HomologCount(LeakageResult):
    search: FindHomologs


class HoldOutProbe(Job):
    """Store a probe's tested proteins as the test set of a split."""

    rule = "leakage_probe"
    action = "plmflow.leakage.jobs.probe:hold_out"
    data: ReadBenchmark


class Perplexities(Job):
    """Measure a checkpoint's perplexity on each set of the split."""

    rule = "leakage_perplexity"
    action = "plmflow.leakage.jobs.probe:measure"
    model: Model
    sets: dict[str, StoreProteins]


class ProbeResult(LeakageResult):
    action = "plmflow.leakage.jobs.probe:write_result"
    evaluation: Evaluate
    perplexities: Perplexities
    runs: list[Stable]
    corpus: Mix | None


class ProbeComparison(LeakageResult):
    action = "plmflow.leakage.jobs.probe:write_result"
    evaluations: dict[str, Evaluate]


class Case(Target):
    """Follow one test protein over the checkpoints or the conditions."""

    rule = "leakage_case"
    action = "plmflow.leakage.jobs.case:write_case"
    cpu_seconds = None
    scores: dict[str, ScoreHead]
    contrast: tuple[str, str]
    """The two models by whose difference a protein is chosen."""
    identifier: str
    test_full: LabelDomains


HELD_OUT = ("valid", "test")
