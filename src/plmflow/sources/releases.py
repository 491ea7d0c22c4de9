"""The table of releases, `config/releases.tsv`."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from plmflow.core.errors import InputError
from plmflow.core.locations import UNIPROT_RELEASE, read_typed_text
from plmflow.core.settings import cause_of
from plmflow.core.tables import Sheet
from plmflow.core.values import Label, Locations
from plmflow.sources.config import Source

log = logging.getLogger(__name__)

REQUIRED_COLUMNS = ("year", "release", "source")
OPTIONAL_COLUMNS = ("date", "md5", "records", "index")
# Each release is a layer, which every later one is compared with.
MAX_RELEASES = 1000

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[._-](\d\d?))?(?!\d)")
_FILE_OR_CHECKSUM = re.compile(
    r"://|\.(fasta|fa|faa|fas|xml|parquet|csv|tsv|gz|zst|xz|bz2|tar|zip)$|^[0-9a-f]{32}$", re.IGNORECASE
)


class Release(Source):
    year: Label
    date: str = ""
    index: Locations = ""
    """Files that list which rows of the source's table this release holds."""


def read_releases(path: Path) -> list[Release]:
    releases: list[Release] = []
    for place, cells in _rows(path):
        if len(releases) == MAX_RELEASES:
            raise InputError(place, f"there are over {MAX_RELEASES:,} releases", "Check that this is the right table.")
        release = _parse_row(place, cells)
        if any(release.year == earlier.year for earlier in releases):
            raise InputError(
                place,
                f"the year {release.year} appears twice",
                f"Give each row its own, such as {release.year}.2.",
            )
        if releases and _is_before(release, releases[-1]):
            raise InputError(
                place, f"{release.release} comes after {releases[-1].release}", "Put the rows in time order."
            )
        if releases and _may_be_before(release, releases[-1]):
            log.warning(
                "%s: %s (%s) is taken to be later than %s (%s). If it is not, put the rows in time order.",
                place,
                *(label for row in (release, releases[-1]) for label in (row.year, row.release)),
            )
        releases.append(release)
    if not releases:
        raise InputError(path, "it lists no release", "Add a line with a year, a release and a source.")
    return releases


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    for row in Sheet(read_typed_text(path), path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS, is_typed=True):
        cells = {column: cell for column in (*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS) if (cell := row.get(column))}
        # Tables that were pasted together repeat their header.
        if not cells or any(column != cell.lower() for column, cell in cells.items()):
            yield row.place, cells


def _parse_row(place: str, cells: dict[str, str]) -> Release:
    remedy = "Correct that cell; a row is a year, a release and a source, with a tab between them."
    for column in ("year", "release"):
        if column not in cells:
            raise InputError(place, f"the {column} is empty", remedy)
    if "index" in cells and "source" not in cells:
        raise InputError(place, "there is an index, and no source", "Give the table whose rows the index lists.")
    # A date is free text, so a source's second file would vanish into it.
    if _FILE_OR_CHECKSUM.search(cells.get("date", "")):
        raise InputError(
            f"{place}, date",
            f"{cells['date'][:80]!r} has slipped in from another column",
            "Put ';' between a source's files, and quotes around them if the columns are also parted by ';'.",
        )
    if re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", cells.get("records", "")):
        cells["records"] = re.sub(r"\D", "", cells["records"])
    # This happens when a spreadsheet took the column for numbers.
    cells["year"] = re.sub(r"^(\d{4})[.,]0+$", r"\1", cells["year"])
    if scientific := re.fullmatch(r"(\d)[.,]?(\d*)e\+?(\d{1,2})", cells.get("records", ""), re.IGNORECASE):
        if len(scientific[2]) != int(scientific[3]):
            cause = f"{cells['records']} may have been rounded by a spreadsheet"
            raise InputError(f"{place}, records", cause, "Write out every digit, or leave the cell empty.")
        cells["records"] = scientific[1] + scientific[2]
    try:
        return Release.model_validate(cells)
    except ValidationError as errors:
        error = errors.errors()[0]
        raise InputError(", ".join([place, *map(str, error["loc"])]), cause_of(error), remedy) from None


def _is_before(release: Release, other: Release) -> bool:
    """Tell whether a release is surely the earlier. Years and names must agree, since both can be any label."""
    names_are_dated = all(UNIPROT_RELEASE.fullmatch(row.release) for row in (release, other))
    years_are_numbers = release.year.isdigit() and other.year.isdigit()
    if not (names_are_dated and years_are_numbers):
        return False
    return release.release < other.release and int(release.year) < int(other.year)


def _may_be_before(release: Release, other: Release) -> bool:
    """Compare two releases by year, if both are calendar years or dates, or else by name, if both of those are."""
    for labels in ((release.year, other.year), (release.release, other.release)):
        dates = [_DATE.search(label) for label in labels]
        if dates[0] and dates[1]:
            own, others = ((int(date[1]), int(date[2] or 0)) for date in filter(None, dates))
            if own[0] != others[0] or (own[1] and others[1]):
                return own < others
    return False
