"""A user's own labelled table as a benchmark: a linear model of frozen embeddings, beside two baselines."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, NonNegativeInt

from plmflow.benchmarks.benchmark import Benchmark, FastBenchmarkConfig
from plmflow.benchmarks.scores import Score, inputs_of
from plmflow.core.deferred import deferred
from plmflow.core.locations import is_url
from plmflow.core.settings import Deciding
from plmflow.core.values import LabelKind
from plmflow.splits.table.config import Folds, Identity


def _check_file(text: str) -> str:
    if is_url(text):
        raise ValueError(f"{text} should be a file on this machine")
    return text


class ProbeConfig(FastBenchmarkConfig):
    source: Deciding[Annotated[str, AfterValidator(_check_file)]] = Field(min_length=1)
    """The table: CSV, TSV or Parquet, with the columns `sequence` and `label`, and perhaps `split` or `fold`."""
    sequence_column: Deciding[str] = ""
    """The column of sequences, if it has none of the usual names."""
    label_column: Deciding[str] = ""
    """The column of labels, if it has none of the usual names."""
    labels: Deciding[LabelKind] = "auto"
    """What the labels are. `auto` takes text, and up to 20 whole numbers, for classes."""
    folds: Deciding[Folds] = 5
    """How many homology-free folds to make, if the table has no column `split` or `fold`."""
    identity: Deciding[Identity | None] = None
    """If given, those folds keep apart proteins of over this identity, in place of significant homologs."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of those folds."""

    def reading(self) -> dict[str, Any]:
        """Return the settings that decide the stored rows and their folds."""
        return self.deciding_beyond({"source", "precision"})

    def deciding(self) -> dict[str, Any]:
        return self.deciding_beyond({"source", *self.reading()})


PROBE = Benchmark(
    name="probe",
    title="a table of your own",
    config=ProbeConfig,
    read=deferred("plmflow.benchmarks.probes.data:read"),
    score=deferred("plmflow.benchmarks.probes.scoring:score"),
    test_proteins=deferred("plmflow.benchmarks.probes.data:test_proteins"),
    scores=lambda block: {"score": Score(block["score"], True, inputs_of(block))},
    needs_head=False,
    headline="score",
    resumes=False,
    tools=("scikit-learn",),
)
