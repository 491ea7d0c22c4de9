"""A user's own table of proteins, held whole with all its cells, and a column of it as labels."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import Floats
from plmflow.core.errors import InputError, suggest
from plmflow.core.locations import open_input
from plmflow.core.tables import as_number, column_key, number_in
from plmflow.core.values import LabelKind
from plmflow.sources.config import Columns
from plmflow.sources.containers import unwrap
from plmflow.sources.mistakes import NucleotideWatch, require_proteins
from plmflow.sources.reader import SourceReader, first_line_of, is_wanted
from plmflow.sources.records import normalise
from plmflow.sources.tables import PARQUET_MAGIC, TableReader, WholeRows

# Every pair of a table's proteins is aligned, which at this size takes about ten core-hours.
MAX_ROWS = 100_000

_MOST_NUMBERED_CLASSES = 20
# R, pandas and spreadsheets write these for a missing value.
_MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none"}


@dataclass(frozen=True)
class Labels:
    values: Floats
    """Each row's number, or the place of its class in `classes`. It is NaN where a row has no label."""
    classes: list[str]
    """The classes' names. There are none if the labels are numbers."""


@dataclass(frozen=True)
class Table:
    place: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """The number by which a message calls each row."""
    sequences: list[str]
    delimiter: str = ""

    def index_of(self, name: str) -> int | None:
        found = [index for index, own in enumerate(self.header) if column_key(own) == column_key(name)]
        if len(found) > 1:
            raise InputError(self.place, f"the column '{name}' appears twice", "Keep one.")
        return found[0] if found else None

    def column(self, name: str) -> list[str]:
        if (index := self.index_of(name)) is None:
            raise InputError(self.place, f"there is no column '{name}'", suggest(name, self.header))
        return [row[index] for row in self.rows]

    def place_of(self, row: int) -> str:
        return f"{self.place}, row {self.lines[row]}"

    def labels(self, name: str, kind: LabelKind = "auto") -> Labels:
        """Read a column as labels. Left to itself, it takes text and a few whole numbers for classes."""
        cells = self.column(name)
        numbers = {cell: as_number(cell) for cell in dict.fromkeys(cells) if cell.casefold() not in _MISSING}
        texts = [row for row, cell in enumerate(cells) if cell in numbers and numbers[cell] is None]
        distinct = {number for number in numbers.values() if number is not None}
        if kind == "auto" and 0 < 2 * len(texts) < sum(cell in numbers for cell in cells):
            cause = f"{name} {cells[texts[0]][:40]!r} is not a number, although most of that column's cells are"
            raise InputError(self.place_of(texts[0]), cause, "Correct or empty it, or give --labels classes.")
        are_measured = not texts and (len(distinct) > _MOST_NUMBERED_CLASSES or any(number % 1 for number in distinct))
        if kind == "numbers" or (kind == "auto" and are_measured):
            values = [
                number_in(cell, name, self.place_of(row), self.delimiter) if cell in numbers else np.nan
                for row, cell in enumerate(cells)
            ]
            return Labels(np.array(values), [])
        is_numeric = not texts
        # Among words, "none" is often a class, and NA may be one if the user says that these are classes.
        absent = {""} if kind == "classes" else _MISSING - {"none"}
        words = {cell: cell for cell in cells if cell.casefold() not in absent}
        names = {cell: f"{number:.15g}" for cell, number in numbers.items()} if is_numeric else words
        classes = sorted(set(names.values()), key=float if is_numeric else str)
        spellings = {own.casefold(): own for own in classes}
        for own in (own for own in classes if kind == "auto" and spellings[own.casefold()] != own):
            cause = f"{name} has both {own!r} and {spellings[own.casefold()]!r}, which may be one class or two"
            raise InputError(self.place_of(cells.index(own)), cause, "Spell them alike, or give --labels classes.")
        places = {own: place for place, own in enumerate(classes)}
        return Labels(np.array([places[names[cell]] if cell in names else np.nan for cell in cells], float), classes)

    def with_columns(self, names: Sequence[str], cells: Iterable[Sequence[object]]) -> list[list[object]]:
        """Return the header and the rows, with more columns. One of the user's with the same name becomes `input_…`."""
        header = list(self.header)
        for index in (index for index in map(self.index_of, names) if index is not None):
            while column_key(header[index]) in map(column_key, [*self.header, *names]):
                header[index] = f"input_{header[index]}"
        return [[*header, *names], *([*row, *more] for row, more in zip(self.rows, cells, strict=True))]


def read_table(path: Path, sequence_column: str = "") -> Table | None:
    """Read a table of proteins. Return None if the file is something else, such as FASTA."""
    reader = TableReader(Columns(sequence=sequence_column), None)
    with open_input(path) as file, closing(unwrap(file, path, is_wanted)) as streams:
        if not (stream := next(streams, None)) or stream.file_name or first_line_of(stream).startswith((">", "<")):
            return None
        whole = reader.whole_parquet(path) if stream.head.startswith(PARQUET_MAGIC) else reader.whole_text(stream)
        return whole and _table_of(whole, str(path))


def require_table(path: Path, sequence_column: str = "") -> Table:
    """Read a table. Any other source of proteins becomes one, with the columns `identifier` and `sequence`."""
    if table := read_table(path, sequence_column):
        return table
    batches = SourceReader([path], columns=Columns(sequence=sequence_column))
    cells = ([row["identifier"], row["sequence"]] for batch in batches for row in batch.to_pylist())
    return _table_of(WholeRows(["identifier", "sequence"], "sequence", enumerate(cells, start=1)), str(path))


def _table_of(whole: WholeRows, place: str) -> Table:
    numbered = list(islice(whole.rows, MAX_ROWS + 1))
    if not 0 < len(numbered) <= MAX_ROWS:
        cause = f"it has over {MAX_ROWS:,} rows" if numbered else "it holds no protein"
        remedy = "Use a sample of it, or make it FASTA with 'plmflow convert'." if numbered else "Add its rows."
        raise InputError(place, cause, remedy)
    index, sequences = whole.header.index(whole.sequence_column), []
    for line, cells in numbered:
        try:
            sequences.append(normalise("" if cells[index].casefold() in _MISSING else cells[index]))
        except ValueError as error:
            raise InputError(f"{place}, row {line}", f"the row {error}", "Correct or remove it.") from None
    lines, rows = map(list, zip(*numbered, strict=True))
    records = pa.record_batch({"identifier": [f"row {line}" for line in lines], "sequence": sequences})
    require_proteins([records], place)
    with NucleotideWatch(place) as watch:
        watch.see(records)
    return Table(place, whole.header, rows, lines, sequences, whole.delimiter)
