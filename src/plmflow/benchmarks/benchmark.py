"""The record that tells the rest of plmflow all that it needs to know of a benchmark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from plmflow.benchmarks.scores import Score
from plmflow.core.documents import Document
from plmflow.core.locations import is_url
from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Precision

if TYPE_CHECKING:
    from plmflow.benchmarks.data import BenchmarkData, Contents
    from plmflow.benchmarks.downloads import PinnedFile


def _check_folder(text: str) -> str:
    if is_url(text):
        raise ValueError(f"{text} should be a folder on this machine, or empty for the pinned download")
    return text


Folder = Annotated[str, AfterValidator(_check_folder)]


class BenchmarkConfig(Settings):
    source: Deciding[Folder] = ""
    """A folder of the publisher's files, all or some of them. Empty means the pinned download."""

    def deciding(self) -> dict[str, Any]:
        """Return the settings that decide the scores, beside the data and the checkpoint."""
        left_out = {"source"} | ({"precision"} if self.computed_in() == "fp32" else set())
        return self.model_dump(mode="json", exclude=left_out)

    def computed_in(self) -> Precision:
        return "fp32"


class FastBenchmarkConfig(BenchmarkConfig):
    precision: Deciding[Precision] = "fp32"
    """The precision of scoring. `bf16` is faster on a GPU, and can move a score in its third decimal."""

    def computed_in(self) -> Precision:
        return self.precision


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    name: str
    """Its name in the config, in results and in `plmflow evaluate`. It is also the name of its rule."""
    title: str
    config: type[BenchmarkConfig] = BenchmarkConfig
    """Its section of the config."""
    downloads: Callable[[], Iterable["PinnedFile"]] = tuple
    """Lists the files to fetch when the config gives no folder of them."""
    read: Callable[..., "Contents"]
    """Reads a folder of the publisher's files, given that folder and a scratch folder to unpack things in."""
    score: Callable[..., Document]
    """Returns a result's block, given the model, the `BenchmarkData`, the config's section and a `Journal`."""
    test_proteins: Callable[["BenchmarkData", str], Iterable[tuple[str, str]]] = lambda data, part: ()
    """Lists the identifier and the sequence of each protein that one part of it tests on."""
    score_subset: Callable[[Path, str, set[str]], tuple[float | None, int] | None] | None = None
    """Scores one task again from its evaluation's folder, on the examples whose proteins have these digests."""
    scores: Callable[[Document], dict[str, Score]] = lambda block: {}
    """Lists the scores in its block, for comparing models."""
    reads_validation_set: bool = False
    """Whether it regroups the validation proteins. `read` is then also given their records and their seed."""
    needs_head: bool = True
    """Whether it predicts residues. If not, a classifier or a bare encoder can be scored too."""
    headline: str = ""
    """The key of its block that sums it up in one number, if there is one."""
    resumes: bool = True
    """Whether `score` keeps each finished piece in the journal."""
    tools: tuple[str, ...] = ()
    """The packages, beside torch, whose versions its results record."""
    tokens: float = 0
    """Roughly how many tokens the whole benchmark runs a model on, for `plmflow plan`."""
    proteins: int = 0
    """Roughly how many test proteins the whole benchmark has, for `plmflow plan`."""
