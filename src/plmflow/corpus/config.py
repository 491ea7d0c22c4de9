"""The settings of the validation set, and of keeping its relatives out of every corpus."""

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from plmflow.core.settings import Deciding, Settings
from plmflow.core.values import Fraction, Locations
from plmflow.ledger.config import LedgerSections
from plmflow.pipeline.study import Study
from plmflow.sources.config import Source


class ValidationConfig(Source):
    source: Deciding[Locations] = "https://zenodo.org/records/13834052/files/uniprot_dev.fasta.zip"
    """The URLs or paths of the validation proteins. The default is AMPLIFY's UniProt set."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of the validation crops and masks, which are the same for every checkpoint."""


class DecontaminationConfig(Settings):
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


CorpusStudy = Study[CorpusSections]
