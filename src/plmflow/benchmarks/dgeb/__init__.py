"""The 14 protein tasks of DGEB (West-Roberts et al., 2024), on frozen embeddings."""

from plmflow.benchmarks.benchmark import Benchmark, FastBenchmarkConfig
from plmflow.benchmarks.scores import scores_of_tasks
from plmflow.core.deferred import deferred

BENCHMARK = Benchmark(
    name="dgeb",
    title="DGEB",
    config=FastBenchmarkConfig,
    downloads=deferred("plmflow.benchmarks.dgeb.data:downloads"),
    read=deferred("plmflow.benchmarks.dgeb.data:read"),
    score=deferred("plmflow.benchmarks.dgeb.scoring:score"),
    test_proteins=deferred("plmflow.benchmarks.dgeb.data:test_proteins"),
    score_subset=deferred("plmflow.benchmarks.dgeb.metrics:score_subset"),
    tools=("scikit-learn",),
    scores=scores_of_tasks,
    needs_head=False,
    headline="mean",
    tokens=50e6,
    proteins=50_000,
)
