"""The benchmarks that plmflow knows, and their section of the config."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from pydantic import Field, create_model

from plmflow.benchmarks.benchmark import Benchmark, BenchmarkConfig
from plmflow.core.settings import Deciding, Settings
from plmflow.corpus.config import DataConfig
from plmflow.pipeline.study import Study
from plmflow.training.config import TrainingSections

_RECORDS = (
    "plmflow.benchmarks.proteingym:BENCHMARK",
    "plmflow.benchmarks.peer:BENCHMARK",
    "plmflow.benchmarks.dgeb:BENCHMARK",
    "plmflow.benchmarks.lineages:BENCHMARK",
)
BENCHMARKS: dict[str, Benchmark] = {record.name: record for record in map(resolve_name, _RECORDS)}
# These have test proteins of their own, and so get win rates and exposure.
TEST_SETS = [name for name, benchmark in BENCHMARKS.items() if not benchmark.reads_validation_set]


class _Enabled(Settings):
    enabled: Deciding[tuple[Literal[tuple(BENCHMARKS)], ...]] = ()  # type: ignore[valid-type]
    """The benchmarks that go into every result. Adding one retrains nothing."""

    def of(self, name: str) -> BenchmarkConfig:
        section: BenchmarkConfig = getattr(self, name)
        return section

    def local_paths(self) -> list[str]:
        """Return the folders whose contents decide a score."""
        return [source for name in BENCHMARKS if (source := self.of(name).source)]


if TYPE_CHECKING:
    BenchmarksConfig = _Enabled
else:
    _SECTIONS = {name: (record.config, Field(default_factory=record.config)) for name, record in BENCHMARKS.items()}
    BenchmarksConfig = create_model("BenchmarksConfig", __base__=_Enabled, __module__=__name__, **_SECTIONS)


class BenchmarkSections(TrainingSections):
    benchmarks: BenchmarksConfig = Field(default_factory=BenchmarksConfig)

    def taxonomy_of(self, data: DataConfig) -> str:
        return data.taxonomy or self.benchmarks.of("lineages").source


BenchmarkStudy = Study[BenchmarkSections]
