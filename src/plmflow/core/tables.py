"""Tables with a header, as a program writes them, a spreadsheet saves them or a person types them."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any

from plmflow.core.errors import InputError, suggest

FORMULA_MARKS = "=+-@"
MAX_BYTES = 1 << 30

_DELIMITERS = "\t,;|"
_MAX_TITLE_LINES = 100
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class NoHeader(InputError):
    """No line near the start of a text names any of the required columns."""


class Sheet:
    """A table that yields its rows. Titles, comments and blank rows are skipped, and names match in any case."""

    def __init__(
        self, text: str, place: object, required: Sequence[str], optional: Sequence[str] = (), is_typed: bool = False
    ) -> None:
        """Read the header. In a table that `is_typed` by hand, a row is one line, and spaces may be the delimiter."""
        self.place, self._text, self._is_typed = place, text, is_typed
        self.header_line, self.delimiter, self.header = self._find_header(required)
        self._keys = [column_key(name) for name in self.header]
        self._indices: dict[str, int | None] = {}
        self._starts_with_required = self._keys[0] in map(column_key, required)
        place, known = f"{place}, line {self.header_line}", [*required, *optional]
        # A column of the user's own is left alone, unless it looks like a mistyped one of ours.
        for key in self._keys if is_typed else []:
            if key not in known and get_close_matches(key, known, cutoff=0.75):
                raise InputError(place, f"there is no column '{key}'", suggest(key, known))
        for name in known:
            if (count := self._keys.count(column_key(name))) > 1 or (not count and name in required):
                cause, remedy = ("appears twice", "Keep one.") if count else ("is missing", "Add it to the header.")
                raise InputError(place, f"the column '{name}' {cause}", remedy)

    def index_of(self, name: str) -> int | None:
        if name not in self._indices:
            self._indices[name] = self._keys.index(column_key(name)) if column_key(name) in self._keys else None
        return self._indices[name]

    def __iter__(self) -> Iterator["Row"]:
        return self.rows_of(self._lines())

    def rows_of(self, text: Iterator[str]) -> Iterator["Row"]:
        """Yield the rows of a text that is too long to hold, and that begins as the sheet's own does."""
        lines = islice(text, self.header_line, None)
        reader, width = _reader(lines, self.delimiter), len(self.header)
        records = (_typed_cells(line, self.delimiter, width) for line in lines) if self._is_typed else reader
        unnamed = [index for index, name in enumerate(self.header) if self._is_typed and not name]
        number = self.header_line + 1
        try:
            for fields in records:
                cells = [field.strip() for field in fields]
                row = Row(self, number, cells[:width] + [""] * (width - len(cells)))
                number = number + 1 if self._is_typed else self.header_line + reader.line_num + 1
                if not any(cells) or self._is_comment(cells) or row.cells == self.header:
                    continue
                if any(cells[width:]) or (unnamed and any(row.cells[index] for index in unnamed)):
                    remedy = f"Name its column, or put quotes around a cell that holds {self.delimiter!r}."
                    raise InputError(row.place, "a value lies under no column name", remedy)
                yield row
        except csv.Error as error:
            cause = f"it is not a table ({error})"
            raise InputError(f"{self.place}, line {number}", cause, "Check its quotes.") from None

    def _is_comment(self, cells: list[str]) -> bool:
        """Tell whether a row is a comment. In a column of the user's own, `#1` may be a row's name."""
        return cells[0].startswith("#") and (self._is_typed or self._starts_with_required or not any(cells[1:]))

    def _lines(self) -> Iterator[str]:
        return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", self._text))

    def _find_header(self, required: Sequence[str]) -> tuple[int, str, list[str]]:
        """Find the first line that names the most required columns, cut by the delimiter that gives the most cells."""
        wanted = {column_key(name) for name in required}
        # Between spaces, one word of a title would pass for a column's name.
        best, header = int(self._is_typed), None
        for number, line in enumerate(islice(self._lines(), None if self._is_typed else _MAX_TITLE_LINES), start=1):
            readings = [(delimiter, _cells(line, delimiter)) for delimiter in _DELIMITERS]
            if self._is_typed and line.lstrip(' \t"').startswith("#"):
                continue
            if self._is_typed and not any(len(wanted & set(map(column_key, cells))) > 1 for _, cells in readings):
                readings = [(" ", _typed_cells(line, " ", len(line)))]
            found, _, delimiter, cells = max(
                (len(wanted & set(map(column_key, cells))), len(cells), delimiter, cells)
                for delimiter, cells in readings
            )
            if found > best:
                best, header = found, (number, delimiter, cells)
            if best == len(wanted):
                break
        if not header:
            raise NoHeader(self.place, "it has no header line", f"Start it with the columns: {', '.join(required)}.")
        return header


@dataclass(slots=True)
class Row:
    sheet: Sheet
    line: int
    cells: list[str]

    @property
    def place(self) -> str:
        return f"{self.sheet.place}, line {self.line}"

    def get(self, column: str) -> str:
        index = self.sheet.index_of(column)
        return "" if index is None else self.cells[index]

    def text(self, column: str) -> str:
        if not (cell := self.get(column)):
            raise InputError(self.place, f"'{column}' is empty", "Fill it in, or remove the row.")
        return cell

    def number(self, column: str) -> float:
        return number_in(self.text(column), column, self.place, self.sheet.delimiter)

    def integer(self, column: str) -> int:
        if not (number := self.number(column)).is_integer():
            raise InputError(self.place, f"{column} {number} is not a whole number", "Correct it.")
        return int(number)


def number_in(cell: str, column: str, place: str, delimiter: str) -> float:
    if delimiter == "," and _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        cause = f"the comma in {column} {cell!r} may mark thousands or decimals"
        raise InputError(place, cause, "Write it with a decimal point and no separator.")
    if (number := as_number(cell)) is None:
        raise InputError(place, f"{column} {cell[:40]!r} is not a number", "Correct it, or remove the row.")
    return number


def inert(cell: str) -> str:
    """Escape a cell that is written out, if a spreadsheet would take its text for a formula."""
    is_formula = len(cell) > 1 and cell[0] in FORMULA_MARKS and as_number(cell.removesuffix("%")) is None
    return f"'{cell}" if is_formula else cell


def as_number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def column_key(name: str) -> str:
    """Return a column's name in the form in which names are compared."""
    return re.sub(r"[\s_]+", "_", name.lstrip("#").strip().casefold())


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    # The reader is strict, or else a quote that is never closed would swallow the rows below it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_reader(iter([line]), delimiter), [])]
    except csv.Error:
        return []


def _typed_cells(line: str, delimiter: str, most_cells: int) -> list[str]:
    if delimiter == " " or delimiter not in line:
        # Many editors turn the tab key into spaces.
        return [cell.strip().strip('"') for cell in line.split(maxsplit=most_cells - 1)] or [""]
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True))
