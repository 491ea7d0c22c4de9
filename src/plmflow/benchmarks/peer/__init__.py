"""The 14 tasks of PEER (Xu et al., 2022) that CoPeP reports: all but contacts and ligands."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from plmflow.benchmarks.benchmark import Benchmark, FastBenchmarkConfig
from plmflow.benchmarks.scores import scores_of_tasks
from plmflow.core.deferred import deferred
from plmflow.core.settings import Deciding

Regime = Literal["frozen", "fine_tuned"]


class PeerConfig(FastBenchmarkConfig):
    regime: Deciding[Regime] = "frozen"
    """Whether to train only a head, on embeddings that are computed once, or the encoder too."""
    seeds: Deciding[tuple[NonNegativeInt, ...]] = Field(default=(0, 1, 2), min_length=1)
    """A head is trained once for each of these seeds, and a task's score is their mean."""
    epochs: Deciding[PositiveInt | None] = None
    """The number of epochs for every task, in place of PEER's 100 or 50."""
    learning_rate: Deciding[PositiveFloat | None] = None
    """The head's learning rate, in place of PEER's 5e-5 (frozen) or 2e-4. A fine-tuned encoder gets a tenth of it."""


BENCHMARK = Benchmark(
    name="peer",
    title="PEER",
    config=PeerConfig,
    downloads=deferred("plmflow.benchmarks.peer.data:downloads"),
    read=deferred("plmflow.benchmarks.peer.data:read"),
    score=deferred("plmflow.benchmarks.peer.scoring:score"),
    test_proteins=deferred("plmflow.benchmarks.peer.data:test_proteins"),
    score_subset=deferred("plmflow.benchmarks.peer.metrics:score_subset"),
    scores=scores_of_tasks,
    needs_head=False,
    tokens=100e6,
    proteins=100_000,
)
