"""The settings that say where proteins come from."""

import re
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.core.locations import UNIPROT_RELEASE, split_list
from plmflow.core.settings import Deciding, Neutral, Settings
from plmflow.core.values import Database, Locations, Md5s


class Source(Settings):
    release: Deciding[str] = ""
    """The release's name, such as 2015_12."""
    source: Deciding[Locations] = ""
    """URLs, paths or patterns, with `;` between them. Empty means the release's standard place on a mirror."""
    md5: Deciding[Md5s] = ""
    """An MD5 checksum for each file, with `;` between them."""
    records: Deciding[PositiveInt | None] = None
    """How many records the source must hold, duplicates included."""

    @model_validator(mode="after")
    def _check_findable(self) -> Self:
        files = len(split_list(self.source))
        if not files and not UNIPROT_RELEASE.fullmatch(self.release):
            raise ValueError(f"with no source, the release should be a name like 2015_12, not {self.release!r}")
        if self.md5 and "*" in self.source:
            raise ValueError("a pattern stands for any number of files, so it takes no MD5 checksum")
        if self.md5 and len(split_list(self.md5)) != max(files, 1):
            raise ValueError("there should be one MD5 checksum for each file of the source")
        return self


class Columns(Settings):
    sequence: Deciding[str] = ""
    """The name of a table's column of sequences. Empty means one of the usual names, as for the keys below."""
    identifier: Deciding[str] = ""
    """The column of identifiers. Without one, a sequence's digest is its identifier."""
    taxon: Deciding[str] = ""
    """The column of NCBI taxon numbers."""
    members: Deciding[str] = ""
    """The column that counts the proteins behind each row."""
    uniref90: Deciding[str] = ""
    """The column that names each row's cluster for `data.balance: uniref90`."""
    uniref50: Deciding[str] = ""
    """The column that names each row's cluster for `data.balance: uniref50`."""
    row: Deciding[str] = "row_idx"
    """The column of row numbers in a release's index file. If the table has none, its rows are counted from 0."""


def is_named_as_table(location: str) -> bool:
    return bool(re.search(r"\.(parquet|pq|csv|tsv)(\.(gz|xz|bz2|zst))?(\?.*)?$|\*$", location, re.IGNORECASE))


class DatabaseSource(Source):
    database: Deciding[Database | None] = None
    """The database to take from UniProt. By default it is that of `sources.database`."""


class Dataset(DatabaseSource):
    columns: Columns = Field(default_factory=Columns)
    """The columns of a source that is a table, with the keys of `sources.columns`."""


class SourcesConfig(Settings):
    database: Deciding[Database] = "uniref100"
    """The database to take from a UniProt mirror or archive."""
    mirrors: Neutral[tuple[Locations, ...]] = Field(
        default=("https://ftp.uniprot.org/pub/databases/uniprot", "https://ftp.ebi.ac.uk/pub/databases/uniprot"),
        min_length=1,
    )
    """URLs or folders in UniProt's layout, which are tried in order."""
    columns: Columns = Field(default_factory=Columns)
    keep_archives: Neutral[bool] = True
    """Whether to keep a downloaded file once its layer is built. Local sources are never deleted."""
    retries: Neutral[NonNegativeInt] = 6
    """How many failures in a row, with no progress, a download outlasts on each mirror."""
    stall_seconds: Neutral[PositiveFloat] = 60
    """A connection that brings under 64 KiB in this time is dropped and opened again."""
