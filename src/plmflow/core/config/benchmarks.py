"""The evaluations beyond the validation set."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from plmflow.core.config.values import Precision
from plmflow.core.locations import is_url
from plmflow.core.settings import Deciding, Settings

BenchmarkName = Literal["proteingym", "peer", "dgeb", "lineages"]
BENCHMARK_NAMES: tuple[BenchmarkName, ...] = get_args(BenchmarkName)
Regime = Literal["frozen", "fine_tuned"]


def _check_folder(text: str) -> str:
    if is_url(text):
        raise ValueError(f"{text} should be a folder on this machine, or empty for the pinned download")
    return text


Folder = Annotated[str, AfterValidator(_check_folder)]


class BenchmarkConfig(Settings):
    source: Deciding[Folder] = ""
    """A folder of the publisher's files, all or some of them. Empty means the pinned download."""

    def deciding(self) -> dict[str, Any]:
        """What, beside the data and the checkpoint, decides the scores."""
        left_out = {"source"} | ({"precision"} if self.computed_in() == "fp32" else set())
        return self.model_dump(mode="json", exclude=left_out)

    def computed_in(self) -> Precision:
        return "fp32"


class FastBenchmarkConfig(BenchmarkConfig):
    precision: Deciding[Precision] = "fp32"
    """bf16 is 4 to 6 times as fast on a GPU, and can move a score in its third decimal."""

    def computed_in(self) -> Precision:
        return self.precision


class ProteinGymConfig(FastBenchmarkConfig):
    msa_crop: Deciding[bool] = True
    """Cut each protein to the range of its alignment first, as the published ESM-2 scores did."""


class PeerConfig(FastBenchmarkConfig):
    regime: Deciding[Regime] = "frozen"
    """Train a head on embeddings that are computed once, or the encoder too."""
    seeds: Deciding[tuple[NonNegativeInt, ...]] = Field(default=(0, 1, 2), min_length=1)
    """A task's score is the mean over one training for each."""
    epochs: Deciding[PositiveInt | None] = None
    """For every task, in place of PEER's 100 or 50."""
    learning_rate: Deciding[PositiveFloat | None] = None
    """The head's, in place of PEER's 5e-5 (frozen) or 2e-4. A fine-tuned encoder gets a tenth of it."""


class LineagesConfig(BenchmarkConfig):
    source: Deciding[Folder] = ""
    """A folder with NCBI's taxdump and UniProt's speclist.txt. Empty means that both are downloaded."""
    depth: Deciding[int] = Field(default=4, ge=1, le=8)
    """How many of the ranks domain, kingdom, phylum, class, order, family, genus and species a result lists."""


class BenchmarksConfig(Settings):
    enabled: Deciding[tuple[BenchmarkName, ...]] = ()
    """Which of proteingym, peer, dgeb and lineages go into every result. Adding one retrains nothing."""
    proteingym: ProteinGymConfig = Field(default_factory=ProteinGymConfig)
    peer: PeerConfig = Field(default_factory=PeerConfig)
    dgeb: FastBenchmarkConfig = Field(default_factory=FastBenchmarkConfig)
    lineages: LineagesConfig = Field(default_factory=LineagesConfig)

    def of(self, name: BenchmarkName) -> BenchmarkConfig:
        section: BenchmarkConfig = getattr(self, name)
        return section

    def local_paths(self) -> list[str]:
        """The files and folders whose contents decide a score."""
        return [source for name in BENCHMARK_NAMES if (source := self.of(name).source)]
