"""The settings that choose what a corpus holds, and those of the validation set, whose relatives it never does."""

from contextlib import suppress
from math import fsum
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Fraction, Label, Locations
from plmflow.ledger.config import LedgerSections
from plmflow.pipeline.study import Study
from plmflow.sources.config import Source


class ValidationConfig(Source):
    source: Deciding[Locations] = "https://zenodo.org/records/13834052/files/uniprot_dev.fasta.zip"
    """The URLs or paths of the validation proteins. The default is AMPLIFY's UniProt set."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of the validation crops and masks, which are the same for every checkpoint."""


def _check_balance(typed: Any) -> Any:
    if typed is None or str(typed).lower() in ("uniref50", "uniref90"):
        return typed and typed.lower()
    with suppress(ValueError, TypeError):
        if 0 < float(typed) <= 1:
            return float(typed)
    raise ValueError(f"{typed!r} should be uniref50, uniref90, or an identity between 0 and 1 such as 0.5")


def _as_names(typed: Any) -> Any:
    """Take one name for a list of one, and a number for its text."""
    names = [typed] if isinstance(typed, str | int) else typed
    return [str(name) if isinstance(name, int) else name for name in names] if isinstance(names, list) else names


Balance = Literal["uniref50", "uniref90"] | float
Names = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_as_names)]

# These are applied, and counted, in this order.
FILTERS = ("min_length", "max_length", "max_ambiguous", "exclude_taxa", "taxa")


class DataConfig(Settings):
    min_length: Deciding[NonNegativeInt] = 0
    """Proteins of fewer residues are left out."""
    max_length: Deciding[PositiveInt | None] = None
    """Proteins of more residues are left out. To keep them and crop them, set only `model.max_length`."""
    max_ambiguous: Deciding[Fraction] = 1.0
    """Proteins with a larger share of X, B, Z and J are left out."""
    taxa: Deciding[Names] = ()
    """Only these taxa, and all below them, are kept. Each is an NCBI number or a name."""
    exclude_taxa: Deciding[Names] = ()
    """These taxa, and all below them, are left out."""
    taxonomy: Deciding[str] = ""
    """A folder with NCBI's taxdump. By default it is `benchmarks.lineages.source`, or else a download."""
    balance: Deciding[Annotated[Balance | None, BeforeValidator(_check_balance)]] = None
    """Draw a cluster first and then a member: `uniref50`, `uniref90`, or an identity at which to cluster."""
    mix: Deciding[dict[Label, Fraction]] = Field(default_factory=dict)
    """Names under `datasets`, each with its share of the draws. The ledger gives the rest."""

    def filters(self) -> dict[str, Any]:
        """Return the filters that are set. The order of a list of taxa makes no difference."""
        given = self.model_dump(include=set(FILTERS), exclude_defaults=True)
        return {name: sorted(set(value)) if isinstance(value, tuple) else value for name, value in given.items()}

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.max_length and self.max_length < self.min_length:
            raise ValueError(f"max_length ({self.max_length}) is below min_length, which leaves nothing to train on")
        if round(total := fsum(self.mix.values()), 9) > 1:
            raise ValueError(f"the shares in mix should add up to at most 1, not {total:g}")
        return self


class DecontaminationConfig(Settings):
    against: Deciding[Names] = ()
    """More proteins whose relatives are left out: benchmarks, probes, names under `exposure.test_sets`, or files."""
    identity: Deciding[Fraction] = 0.9
    """Sequences that align to a validation protein at this identity or more are left out of every corpus."""
    coverage: Deciding[Fraction] = 0.0
    """The share of both sequences that the alignment must cover. At 0, fragments go too."""
    evalue: Deciding[PositiveFloat] = 1e-3
    """The largest E-value of an alignment that counts."""
    db_size: Deciding[PositiveInt] = 435_574_000
    """The declared database size, in sequences of 400 residues, that E-values refer to."""
    sensitivity: Deciding[float] = Field(default=4.0, ge=1, le=7.5)
    """MMseqs2's sensitivity, which is its flag `-s`. Raise it if you lower the identity."""


class CorpusSections(LedgerSections):
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    decontamination: DecontaminationConfig = Field(default_factory=DecontaminationConfig)
    data: DataConfig = Field(default_factory=DataConfig)

    def taxonomy_of(self, data: DataConfig) -> str:
        """Return the folder with NCBI's taxonomy, or nothing if it is to be downloaded."""
        return data.taxonomy


CorpusStudy = Study[CorpusSections]
