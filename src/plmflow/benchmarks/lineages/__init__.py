"""The validation set's perplexity by taxonomic lineage."""

from pydantic import Field

from plmflow.benchmarks.benchmark import Benchmark, BenchmarkConfig, Folder
from plmflow.core.deferred import deferred
from plmflow.core.settings import Deciding


class LineagesConfig(BenchmarkConfig):
    source: Deciding[Folder] = ""
    """A folder with NCBI's taxdump and UniProt's speclist.txt. Empty means that both are downloaded."""
    depth: Deciding[int] = Field(default=4, ge=1, le=8)
    """How many of the ranks domain, kingdom, phylum, class, order, family, genus and species a result lists."""


BENCHMARK = Benchmark(
    name="lineages",
    title="the validation set, by lineage",
    config=LineagesConfig,
    downloads=deferred("plmflow.benchmarks.lineages.data:downloads"),
    read=deferred("plmflow.benchmarks.lineages.data:read"),
    score=deferred("plmflow.benchmarks.lineages.scoring:score"),
    reads_validation_set=True,
    resumes=False,
)
