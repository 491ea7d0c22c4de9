"""The benchmarks that plmflow knows, and their section of the config."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from pydantic import Field, create_model, field_validator

from plmflow.benchmarks.benchmark import Benchmark, BenchmarkConfig
from plmflow.benchmarks.probes import PROBE, ProbeConfig
from plmflow.core.documents import Document
from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Label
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
# Stored data names its kind, and all of the user's probes are of one.
KINDS = BENCHMARKS | {PROBE.name: PROBE}


def blocks_in(result: Document) -> dict[str, tuple[Benchmark, Document]]:
    """List a result's blocks with their kinds, under names such as `dgeb` and `probes.solubility`."""
    found = {name: (benchmark, result[name]) for name, benchmark in BENCHMARKS.items() if name in result}
    return found | {f"probes.{name}": (PROBE, block) for name, block in result.get("probes", {}).items()}


class _Enabled(Settings):
    enabled: Deciding[tuple[Literal[tuple(BENCHMARKS)], ...]] = ()  # type: ignore[valid-type]
    """The benchmarks that go into every result. Adding one retrains nothing."""
    probes: Deciding[dict[Label, ProbeConfig]] = Field(default_factory=dict)
    """Your own labelled tables, each under a name of yours. They go into every result too."""

    @field_validator("probes")
    @classmethod
    def _check_names(cls, probes: dict[str, ProbeConfig]) -> dict[str, ProbeConfig]:
        for name in probes.keys() & {"validation", *BENCHMARKS}:
            raise ValueError(f"'{name}' is the name of a built-in test set, so your probe needs another")
        return probes

    def in_results(self) -> list[str]:
        return [*(name for name in BENCHMARKS if name in self.enabled), *self.probes]

    def test_sets(self) -> list[str]:
        """Name all that have test proteins of their own, whether or not they are enabled."""
        return [*TEST_SETS, *self.probes]

    def of(self, name: str) -> BenchmarkConfig:
        section: BenchmarkConfig = self.probes.get(name) or getattr(self, name)
        return section

    def local_paths(self) -> list[str]:
        """Return the folders and the tables whose contents decide a score."""
        return [source for name in (*BENCHMARKS, *self.probes) if (source := self.of(name).source)]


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
