"""ProteinGym's substitution benchmark (Notin et al., 2023), zero-shot."""

from plmflow.benchmarks.benchmark import Benchmark, FastBenchmarkConfig
from plmflow.core.deferred import deferred
from plmflow.core.settings import Deciding


class ProteinGymConfig(FastBenchmarkConfig):
    msa_crop: Deciding[bool] = True
    """Whether to cut each protein to the range of its alignment first, as the published ESM-2 scores did."""


BENCHMARK = Benchmark(
    name="proteingym",
    title="ProteinGym",
    config=ProteinGymConfig,
    downloads=deferred("plmflow.benchmarks.proteingym.data:downloads"),
    read=deferred("plmflow.benchmarks.proteingym.data:read"),
    score=deferred("plmflow.benchmarks.proteingym.scoring:score"),
    test_proteins=deferred("plmflow.benchmarks.proteingym.data:test_proteins"),
    scores=deferred("plmflow.benchmarks.proteingym.metrics:scores_of"),
    headline="spearman",
    tokens=25e6,
    proteins=200,
)
