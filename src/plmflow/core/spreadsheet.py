"""Tables of data with a header, as a program writes them or a spreadsheet saves them."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from plmflow.core.errors import InputError

FORMULA_MARKS = "=+-@"
MAX_BYTES = 1 << 30

_DELIMITERS = "\t,;|"
_MAX_TITLE_LINES = 100
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Sheet:
    """Iterate over it for its rows. Titles, comments and blank rows are skipped, and names match in any case."""

    def __init__(self, text: str, place: object, required: Sequence[str]) -> None:
        self.place, self._text = place, text
        self._lines_to_header, self.delimiter, self.header = self._find_header(required)
        self._keys = [_key(name) for name in self.header]
        for name in required:
            if (count := self._keys.count(_key(name))) != 1:
                cause, remedy = ("appears twice", "Keep one.") if count else ("is missing", "Add it to the header.")
                raise InputError(f"{place}, line {self._lines_to_header}", f"the column '{name}' {cause}", remedy)
        self._indices: dict[str, int | None] = {}
        self._starts_with_required = self._keys[0] in map(_key, required)

    def index_of(self, name: str) -> int | None:
        if name not in self._indices:
            self._indices[name] = self._keys.index(_key(name)) if _key(name) in self._keys else None
        return self._indices[name]

    def __iter__(self) -> Iterator["Row"]:
        lines = islice(self._lines(), self._lines_to_header, None)
        reader, width = _reader(lines, self.delimiter), len(self.header)
        number = self._lines_to_header + 1
        try:
            for fields in reader:
                cells = [field.strip() for field in fields]
                row = Row(self, number, cells[:width] + [""] * (width - len(cells)))
                number = self._lines_to_header + reader.line_num + 1
                if not any(cells) or self._is_comment(cells) or row.cells == self.header:
                    continue
                if any(cells[width:]):
                    remedy = f"Name its column, or put quotes around a cell that holds {self.delimiter!r}."
                    raise InputError(row.place, "a value lies under no column name", remedy)
                yield row
        except csv.Error as error:
            raise InputError(f"{self.place}, line {number}", f"it is not CSV ({error})", "Check its quotes.") from None

    def _is_comment(self, cells: list[str]) -> bool:
        """In a column of the user's own, `#1` may be a row's name."""
        return cells[0].startswith("#") and (self._starts_with_required or not any(cells[1:]))

    def _lines(self) -> Iterator[str]:
        return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", self._text))

    def _find_header(self, required: Sequence[str]) -> tuple[int, str, list[str]]:
        """The first line that names the most of the required columns, cut by the delimiter that gives most cells."""
        wanted = {_key(name) for name in required}
        best = 0
        header = None
        for number, line in enumerate(islice(self._lines(), _MAX_TITLE_LINES), start=1):
            readings = [(delimiter, _cells(line, delimiter)) for delimiter in _DELIMITERS]
            found, _, delimiter, cells = max(
                (len(wanted & set(map(_key, cells))), len(cells), delimiter, cells) for delimiter, cells in readings
            )
            if found > best:
                best, header = found, (number, delimiter, cells)
            if best == len(wanted):
                break
        if not header:
            raise InputError(self.place, "it has no header line", f"Start it with the columns: {', '.join(required)}.")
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
        cell = self.text(column)
        if self.sheet.delimiter == "," and _THOUSANDS_OR_DECIMALS.fullmatch(cell):
            cause = f"the comma in {column} {cell!r} may mark thousands or decimals"
            raise InputError(self.place, cause, "Write it with a decimal point and no separator.")
        if (number := _as_number(cell)) is None:
            raise InputError(self.place, f"{column} {cell[:40]!r} is not a number", "Correct it, or remove the row.")
        return number

    def integer(self, column: str) -> int:
        if not (number := self.number(column)).is_integer():
            raise InputError(self.place, f"{column} {number} is not a whole number", "Correct it.")
        return int(number)


def inert(cell: str) -> str:
    """For a cell that is written out: a spreadsheet would take some text for a formula."""
    is_formula = len(cell) > 1 and cell[0] in FORMULA_MARKS and _as_number(cell.removesuffix("%")) is None
    return f"'{cell}" if is_formula else cell


def _as_number(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.lstrip("#").strip().casefold())


def _reader(lines: Iterator[str], delimiter: str) -> Any:
    # Strict, or a quote that is never closed would swallow the rows below it.
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_reader(iter([line]), delimiter), [])]
    except csv.Error:
        return []
