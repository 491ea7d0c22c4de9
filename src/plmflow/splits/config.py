"""The settings of a split."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from plmflow.core.settings import Deciding, Neutral
from plmflow.core.values import Fraction, Label, Locations
from plmflow.homology.config import HomologyConfig
from plmflow.ledger.config import LedgerSections
from plmflow.pipeline.study import Study
from plmflow.sources.config import DatabaseSource


def _check_size(size: float) -> float:
    if size > 1 and not size.is_integer():
        raise ValueError(f"{size} should be a fraction below 1, or a whole number")
    return size


class SplitSettings(HomologyConfig):
    method: Deciding[Literal["components", "sequences"]] = "components"
    """Whether to hold out whole groups of homologs, which keeps more, or single sequences, which works at any scale."""
    valid: Deciding[Annotated[float, Field(ge=0), AfterValidator(_check_size)]] = 0.05
    """The validation set's size: a fraction of the input, or a count from 1 up."""
    test: Deciding[Annotated[float, Field(ge=0), AfterValidator(_check_size)]] = 0.05
    """The test set's size before clustering: a fraction of the input, or a count from 1 up."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of the draw."""
    train_identity: Deciding[Fraction] = 0.9
    """The identity at which train is clustered."""
    test_identity: Deciding[Fraction] = 0.5
    """The identity at which test is clustered."""
    test_clustering: Deciding[Literal["mmseqs", "phmmer"]] = "mmseqs"
    """mmseqs asks for that identity over 80% of both sequences, and phmmer in their best domain, as CHISEL does."""
    audit: Deciding[NonNegativeInt] = 50
    """How many sequences of each set the audit samples, or 0 for no audit."""
    shard_residues: Neutral[PositiveInt] = 10_000_000
    """The input is searched in shards of this many residues. It changes no decision."""

    def deciding(self) -> dict[str, Any]:
        """Return the settings that decide which set a record is in. Stored splits are named by them."""
        return self.criterion() | self.model_dump(mode="json", include={"method", "valid", "test", "seed"})

    def identity_of(self, set_name: str) -> float:
        return self.train_identity if set_name == "train" else self.test_identity

    def is_clustered_by_domains(self, set_name: str) -> bool:
        return set_name == "test" and self.test_clustering == "phmmer"


class SplitConfig(SplitSettings, DatabaseSource):
    test_set: Deciding[Locations] = ""
    """Your own test proteins, in place of drawn ones."""
    jobs: Neutral[PositiveInt] = 1
    """How many jobs share the shards."""


class SplitSections(LedgerSections):
    splits: Deciding[dict[Label, SplitConfig]] = Field(default_factory=dict)
    """Homology-free splits, each under a name of yours."""


SplitStudy = Study[SplitSections]
