"""Where the proteins come from, and which of them are trained on."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.core.config.values import Database, Fraction, Label, Locations, Md5s
from plmflow.core.locations import UNIPROT_RELEASE, split_list
from plmflow.core.settings import Deciding, Neutral, Settings


class Source(Settings):
    release: Deciding[str] = ""
    """The release's name, such as 2015_12."""
    source: Deciding[Locations] = ""
    """URLs or paths, with ';' between them. Empty means the release's standard place on a mirror."""
    md5: Deciding[Md5s] = ""
    """A checksum for each file, with ';' between them."""
    records: Deciding[PositiveInt | None] = None
    """How many records the source must hold, duplicates included."""

    @model_validator(mode="after")
    def _check_findable(self) -> Self:
        files = len(split_list(self.source))
        if not files and not UNIPROT_RELEASE.fullmatch(self.release):
            raise ValueError(f"with no source, the release should be a name like 2015_12, not {self.release!r}")
        if self.md5 and len(split_list(self.md5)) != max(files, 1):
            raise ValueError("there should be one MD5 checksum for each file of the source")
        return self


class Dataset(Source):
    database: Deciding[Database | None] = None
    """Which database to take from UniProt, if not that of sources.database."""


class SourcesConfig(Settings):
    database: Deciding[Database] = "uniref100"
    """Which database to take from a UniProt mirror or archive."""
    mirrors: Neutral[tuple[Locations, ...]] = Field(
        default=("https://ftp.uniprot.org/pub/databases/uniprot", "https://ftp.ebi.ac.uk/pub/databases/uniprot"),
        min_length=1,
    )
    """URLs or folders in UniProt's layout, tried in order."""
    keep_archives: Neutral[bool] = True
    """If false, a downloaded file is deleted once its layer is built. Local sources never are."""
    retries: Neutral[NonNegativeInt] = 6
    """How many failures in a row, with no progress, a download outlasts on each mirror."""
    stall_seconds: Neutral[PositiveFloat] = 60
    """A connection that brings under 64 KiB in this time is dropped and opened again."""


class LedgerConfig(Settings):
    identity: Deciding[Literal["record", "sequence"]] = "record"
    """What is the same from year to year: an (identifier, sequence) pair, or a sequence under any name."""
    multiplicity: Deciding[Literal["count", "streak"]] = "count"
    """Count every release that held a record, or only its latest unbroken run."""
    malformed: Neutral[Literal["refuse", "set_aside"]] = "refuse"
    """Whether a record that cannot be a protein stops its release, or is listed and counted."""
    unlearn_mass_removals: Neutral[tuple[Label, ...]] = ()
    """Years whose forget set may be trained on although it is over a quarter of the release before."""


class ValidationConfig(Source):
    source: Deciding[Locations] = "https://zenodo.org/records/13834052/files/uniprot_dev.fasta.zip"
    """URLs or paths of the validation proteins. The default is AMPLIFY's UniProt set."""
    seed: Deciding[NonNegativeInt] = 0
    """Fixes the crops and masks, which are the same for every checkpoint."""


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
    """MMseqs2's -s. Raise it if you lower the identity."""
