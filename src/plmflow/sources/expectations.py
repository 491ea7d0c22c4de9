"""What a source says of itself, checked against its row and against what is really read."""

import re
from dataclasses import dataclass

from plmflow.core.errors import InputError
from plmflow.core.locations import UNIPROT_RELEASE

_NOTE_TITLES = {"uniref100": "UniRef100", "uniref90": "UniRef90", "uniref50": "UniRef50"}


@dataclass
class Expectations:
    release: str = ""
    records: int | None = None
    records_stated_by: str = "the config or releases.tsv"

    def check_release(self, found: str | None, place: str) -> None:
        """Refuse another release than the one asked for. Only UniProt's own names can be compared."""
        if found and found != self.release and all(map(UNIPROT_RELEASE.fullmatch, (found, self.release))):
            raise InputError(
                place,
                f"it is release {found}, but {self.release} was asked for",
                "Correct the release's name, or point its source at that release "
                "(UniProt's current_release/ changes every few weeks).",
            )

    def learn_count(self, count: int | None, place: str) -> None:
        if count is not None:
            self.check_count(count, place, "states")
            self.records, self.records_stated_by = count, "its release note"

    def check_count(self, count: int, place: str, verb: str = "holds") -> None:
        if self.records not in (None, count):
            raise InputError(
                place,
                f"it {verb} {count:,} records, but {self.records_stated_by} says {self.records:,}",
                "Check that this is the whole of the right release; if it is, correct the stated number.",
            )


def read_note(text: str, database: str) -> tuple[str | None, int | None]:
    """Read the release and the record count, where given, from a `unirefN.release_note` or a `relnotes.txt`."""
    title = _NOTE_TITLES.get(database)
    in_relnotes = rf"{title} Release \S+ consists of" if title else r"UniProtKB/Swiss-Prot:"
    release = re.search(r"Release:?\s+(\d{4}_\d{2})", text)
    count = re.search(rf"(?:Number of clusters:|{in_relnotes})\s+(\d[\d,]{{0,24}})", text)
    return release[1] if release else None, int(count[1].replace(",", "")) if count else None
