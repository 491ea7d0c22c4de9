"""The settings that decide which relatives of a test set are found, and how they are counted."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.copep.config import CopepSections
from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import is_url, split_list
from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Fraction, Label, Locations
from plmflow.pipeline.study import Study

Band = Literal["exact", "90", "50", "30", "any"]
# The closest band comes first, and each band holds those before it.
BANDS: tuple[Band, ...] = get_args(Band)


def _check_test_sets(test_sets: dict[str, str]) -> dict[str, str]:
    for name, source in test_sets.items():
        if name in ("validation", *BENCHMARKS):
            raise ValueError(f"'{name}' is the name of a built-in test set, so yours needs another")
        if not split_list(source):
            raise ValueError(f"'{name}' should be given a FASTA file")
    return test_sets


class ExposureConfig(Settings):
    test_sets: Deciding[Annotated[dict[Label, Locations], AfterValidator(_check_test_sets)]] = Field(
        default_factory=dict
    )
    """Your own test proteins: under a name of yours, the path or URL of a FASTA file."""
    search: Deciding[Literal["mmseqs", "cascade"]] = "mmseqs"
    """Whether to search with MMseqs2 alone or with a split's four programs, which suit only a small ledger."""
    sensitivity: Deciding[float] = Field(default=7.5, ge=1, le=7.5)
    """MMseqs2's `-s`. Decontamination's value saves searching the validation set again, but misses remote relatives."""
    evalue: Deciding[PositiveFloat | None] = None
    """The largest E-value of a relative. By default it is that of decontamination."""
    db_size: Deciding[PositiveInt | None] = None
    """The declared database size that E-values refer to. By default it is that of decontamination."""
    coverage: Deciding[Fraction] = 0.5
    """The share of the test protein that an alignment must cover for its identity to count."""
    close: Deciding[Annotated[Band, BeforeValidator(str)]] = "90"
    """The band of identity in which a relative counts as close, in the test for a jump on ProteinGym."""
    growth: Deciding[float] = Field(default=2.0, ge=1)
    """In that test, a protein has gained if it has more close relatives, and at least this many times as many."""
    candidates: Deciding[int] = Field(default=2000, ge=1, le=1_000_000)
    """How many of each later release's new sequences are tried for a temporal test set."""


class ExposureSections(CopepSections):
    exposure: ExposureConfig = Field(default_factory=ExposureConfig)

    def own_test_sets(self) -> dict[str, str]:
        """Return the source of each of the user's test sets. A file in `decontamination.against` is one too."""
        sources = dict(self.exposure.test_sets)
        taken = {"", "validation", *BENCHMARKS, *self.benchmarks.probes}
        for file in sorted(set(self.decontamination.against) - {*taken, *sources, *sources.values()}):
            name = re.sub(r"[^A-Za-z0-9_]", "_", Path(file).name.partition(".")[0])[:50]
            is_taken = name in taken or name in sources
            sources[f"{name}_{fingerprint(file)[:6]}" if is_taken else name] = file
        return sources

    def excluded_test_sets(self) -> list[str]:
        """Name the test sets of `decontamination.against`. The validation proteins are always left out."""
        against = self.decontamination.against
        own = [name for name, source in self.own_test_sets().items() if name in against or source in against]
        return [*(name for name in self.benchmarks.test_sets() if name in against), *own]

    def own_test_paths(self) -> list[str]:
        """Return the files whose contents decide a result."""
        return [place for source in self.own_test_sets().values() for place in split_list(source) if not is_url(place)]


ExposureStudy = Study[ExposureSections]


@dataclass(frozen=True)
class Criteria:
    search: str
    evalue: float
    db_size: int
    sensitivity: float

    @classmethod
    def of(cls, config: ExposureSections) -> "Criteria":
        own, shared = config.exposure, config.decontamination
        return cls(own.search, own.evalue or shared.evalue, own.db_size or shared.db_size, own.sensitivity)

    def deciding(self) -> Document:
        only_mmseqs = {"sensitivity": self.sensitivity} if self.search == "mmseqs" else {}
        return {"search": self.search, "evalue": self.evalue, "db_size": self.db_size, **only_mmseqs}


def counting_settings(config: ExposureSections) -> Document:
    """Return the settings that decide the counts, given the hits."""
    return {
        "coverage": config.exposure.coverage,
        "ledger": config.ledger.model_dump(include={"identity"}),
        "decontamination": config.decontamination.model_dump(include={"identity", "coverage"}),
    }
