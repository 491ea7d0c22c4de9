"""Proteins as the rows of a table: Parquet, CSV or TSV, whole or only the rows that an index file lists."""

import codecs
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xxhash
from numpy.typing import NDArray

from plmflow.core.arrow import CLUSTERED_RECORDS, unpack_strings
from plmflow.core.errors import InputError, first_line, suggest
from plmflow.core.iterables import gathered
from plmflow.core.locations import decode, open_input, text_of
from plmflow.core.tables import Row, Sheet, column_key
from plmflow.sources.config import Columns
from plmflow.sources.containers import BLOCK_BYTES, Stream, unwrap
from plmflow.sources.records import Parsed, RecordCollector, clean_records, normalise

PARQUET_MAGIC = b"PAR1"
# An index is held as one byte for each row of the table.
MAX_ROWS = 1 << 32

_USUAL_NAMES = {
    "identifier": ("identifier", "id", "ids", "accession", "entry", "protein_id", "sequence_id", "seq_id", "name"),
    "sequence": ("sequence", "sequences", "seq", "seqs", "protein_sequence", "aa_sequence", "aa_seq", "primary"),
    "taxon": ("taxon", "taxon_id", "taxid", "tax_id", "organism_(id)"),
    "members": ("members", "member_count"),
    "uniref90": ("uniref90", "uniref90_id", "ur90_id"),
    "uniref50": ("uniref50", "uniref50_id", "ur50_id"),
}
_ROWS_AT_ONCE = 16_384
# A spreadsheet, or pandas, writes whole numbers as 9606.0 if the column has a gap.
_WHOLE_NUMBER = r"^\s*([0-9]{1,%d})(\.0*)?\s*$"
_REMEDY = "Rename the column, or name it under 'columns' in the config or with --sequence-column."

# These are a batch of a table's columns, and the number by which a message calls each row.
Rows = tuple[pa.RecordBatch, Sequence[int]]


class WholeRows(NamedTuple):
    """A table with every cell as text, and the number by which a message calls each row."""

    header: list[str]
    sequence_column: str
    rows: Iterator[tuple[int, list[str]]]
    delimiter: str = ""


class RowIndex:
    """The rows that a release's index files list. It checks that the table has each of them exactly once."""

    def __init__(self, paths: Sequence[Path], column: str) -> None:
        self._place, self._column = "; ".join(map(str, paths)), column
        self._is_listed = np.zeros(0, bool)
        self._rows_passed = self._found = 0
        for path in paths:
            for batch, positions in _index_rows(path, column):
                self._add(self._numbers(batch[column], positions, path))
        self._is_unseen = self._is_listed.copy()

    def _add(self, rows: NDArray[np.int64]) -> None:
        if (size := int(rows.max(initial=-1)) + 1) > len(self._is_listed):
            self._is_listed = np.pad(self._is_listed, (0, size + size // 8 - len(self._is_listed)))
        self._is_listed[rows] = True

    def _numbers(self, cells: pa.Array, positions: Sequence[int], place: object) -> NDArray[np.int64]:
        numbers = _whole_numbers(cells, 10, self._column, positions, place)
        if numbers.null_count or (pc.max(numbers).as_py() or 0) >= MAX_ROWS:
            cause = f"'{self._column}' should be a number below {MAX_ROWS:,} in every row"
            raise InputError(place, cause, _REMEDY)
        return np.asarray(numbers.to_numpy(), np.int64)

    def listed(self, batch: pa.RecordBatch, positions: Sequence[int], place: str) -> Rows:
        """Keep the listed rows. The table's batches must come in order, since they may have no numbers of their own."""
        rows = np.arange(self._rows_passed, self._rows_passed + len(batch))
        self._rows_passed += len(batch)
        if "row" in batch.schema.names:
            rows = self._numbers(batch["row"], positions, place)
        kept = np.flatnonzero(rows < len(self._is_listed))
        kept = kept[self._is_listed[rows[kept]]]
        self._is_unseen[rows[kept]] = False
        self._found += len(kept)
        return batch.take(kept), np.asarray(positions)[kept].tolist()

    def check_counts(self) -> None:
        listed, unseen = np.count_nonzero(self._is_listed), np.count_nonzero(self._is_unseen)
        remedy = "Check that the source names each of the table's files once, and that this is its index."
        if unseen:
            cause = f"it lists {listed:,} rows, and the table lacks {unseen:,}, such as row {self._is_unseen.argmax()}"
            raise InputError(self._place, cause, remedy)
        if self._found != listed:
            raise InputError(self._place, f"it lists {listed:,} rows, and {self._found:,} have those numbers", remedy)


class TableReader:
    def __init__(self, columns: Columns, index: RowIndex | None, numbers_rows: bool = False) -> None:
        self._columns, self._index, self._numbers_rows = columns, index, numbers_rows

    def parquet(self, path: Path) -> Iterator[Parsed]:
        with _opened(path) as file:
            found = self._find(file.schema_arrow.names, path)
            yield from self._parse(_parquet_rows(file, found), found, str(path))

    def text(self, stream: Stream) -> Iterator[Parsed] | None:
        """Read CSV or TSV. Return None if no line near the start names a column of sequences."""
        if not (sheet := self._sheet(stream)):
            return None
        found = self._find(sheet.header, stream.place)
        return self._parse(_text_rows(sheet, stream, found), found, stream.place)

    def whole_parquet(self, path: Path) -> WholeRows:
        def rows() -> Iterator[list[str]]:
            with _opened(path) as file:
                for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                    for cells in zip(*map(_cells_of, batch.columns), strict=True):
                        yield ["" if cell is None else str(cell).strip() for cell in cells]

        with _opened(path) as file:
            header = file.schema_arrow.names
        return WholeRows(header, self._find(header, path)["sequence"], enumerate(rows(), start=1))

    def whole_text(self, stream: Stream) -> WholeRows | None:
        if not (sheet := self._sheet(stream)):
            return None
        rows = ((row.line, row.cells) for row in _rows_of(sheet, stream))
        return WholeRows(sheet.header, self._find(sheet.header, stream.place)["sequence"], rows, sheet.delimiter)

    def _sheet(self, stream: Stream) -> Sheet | None:
        # The usual names find the header even if the given one is mistyped, so that the error can list the columns.
        for name in filter(None, (self._columns.sequence, *_USUAL_NAMES["sequence"])):
            with suppress(InputError):
                return _sheet_of(stream, name)
        return None

    def _find(self, names: Sequence[str], place: object) -> dict[str, str]:
        """Return the table's own name for each of the columns that it has."""
        by_key = {column_key(name): name for name in names}
        found: dict[str, str] = {}
        for field, usual in _USUAL_NAMES.items():
            given = getattr(self._columns, field)
            present = [by_key[key] for key in ([column_key(given)] if given else usual) if key in by_key]
            if given and not present:
                raise InputError(place, f"there is no column '{given}'", suggest(given, names))
            if field == "sequence" and len(present) != 1:
                cause = f"it is not clear which of {', '.join(present or names[:20])} holds the sequences"
                raise InputError(place, cause, _REMEDY)
            if present:
                found[field] = present[0]
        if self._index and (row := by_key.get(column_key(self._columns.row))):
            found["row"] = row
        return found

    def _parse(self, batches: Iterator[Rows], found: dict[str, str], place: str) -> Iterator[Parsed]:
        for whole, numbers in batches:
            batch, positions = self._index.listed(whole, numbers, place) if self._index else (whole, numbers)
            if len(batch):
                batch = _numbered(batch, positions, place) if self._numbers_rows else batch
                yield _records(batch, positions, {name: found.get(name, name) for name in batch.schema.names}, place)


def _records(batch: pa.RecordBatch, positions: Sequence[int], found: dict[str, str], place: str) -> Parsed:
    def column(field: pa.Field) -> pa.Array:
        if field.name not in found:
            return pa.nulls(len(batch), field.type)
        if field.type != pa.string():
            return _whole_numbers(batch[field.name], 9, found[field.name], positions, place).cast(field.type)
        return _as_text(batch[field.name], found[field.name], place)

    identifiers, sequences, *details = map(column, CLUSTERED_RECORDS)
    sequences = sequences.fill_null("")
    if "identifier" not in found:
        identifiers = pa.array(map(_digest_of, sequences.to_pylist()), pa.string())
    identifiers = identifiers.fill_null("")
    if (records := clean_records(identifiers, *unpack_strings(sequences), *details)) is not None:
        return Parsed(records, 0)
    collector = RecordCollector(place, CLUSTERED_RECORDS)
    cells = (array.to_pylist() for array in (identifiers, sequences, *details))
    for position, identifier, *rest in zip(positions, *cells, strict=True):
        collector.add(position, "_".join(identifier.split()), *rest)
    return collector.finish(0)


def _cells_of(column: pa.Array) -> list[object]:
    """Python would write bytes with a b before them, and a 32-bit number with digits that it never had."""
    is_cast = pa.types.is_floating(column.type) or column.type in (pa.binary(), pa.large_binary())
    return list((column.cast(pa.string()) if is_cast else column).to_pylist())


def _numbered(batch: pa.RecordBatch, positions: Sequence[int], place: str) -> pa.RecordBatch:
    """Keep only the sequences and their identifiers. A row that has none is named by its number."""
    names = pa.array([f"row_{number}" for number in positions])
    if "identifier" in batch.schema.names:
        names = pc.coalesce(_as_text(batch["identifier"], "identifier", place), names)
    return pa.record_batch({"identifier": names, "sequence": batch["sequence"]})


def _digest_of(text: str) -> str:
    with suppress(ValueError):
        text = normalise(text)
    return xxhash.xxh3_128_hexdigest(text.encode())


def _as_text(cells: pa.Array, name: str, place: object) -> pa.Array:
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        raise InputError(place, f"the column '{name}' holds {cells.type}, not text", _REMEDY) from None
    return pc.if_else(pc.equal(text, ""), None, text) if pc.min(pc.binary_length(text)).as_py() == 0 else text


def _whole_numbers(cells: pa.Array, digits: int, name: str, positions: Sequence[int], place: object) -> pa.Array:
    if pa.types.is_integer(cells.type) and all(
        0 <= (end or 0) < 10**digits for end in pc.min_max(cells).as_py().values()
    ):
        return cells.cast(pa.int64())
    text, pattern = _as_text(cells, name, place), _WHOLE_NUMBER % digits
    if (wrong := pc.index(pc.match_substring_regex(text, pattern), False).as_py()) >= 0:
        cause = f"{name} {text[wrong].as_py()[:40]!r} is not a whole number"
        raise InputError(f"{place}, row {positions[wrong]}", cause, f"Correct it. {_REMEDY}")
    return pc.replace_substring_regex(text, pattern, r"\1").cast(pa.int64())


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # With a buffer, a row group of any size is read a little at a time.
        with pq.ParquetFile(path, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        cause = f"it is truncated or damaged ({first_line(error)})"
        raise InputError(path, cause, "Download or copy it again.") from None


def _parquet_rows(file: pq.ParquetFile, found: dict[str, str]) -> Iterator[Rows]:
    first = 1
    for batch in file.iter_batches(_ROWS_AT_ONCE, columns=list({*found.values()}), use_threads=False):
        yield pa.record_batch({field: batch[name] for field, name in found.items()}), range(first, first + len(batch))
        first += len(batch)


def _sheet_of(stream: Stream, required: str) -> Sheet:
    return Sheet(text_of(stream.head, stream.place), stream.place, [required])


def _rows_of(sheet: Sheet, stream: Stream) -> Iterator[Row]:
    is_utf16 = stream.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = io.TextIOWrapper(io.BufferedReader(stream), "utf-16" if is_utf16 else "latin-1", "replace")
    lines = iter(lambda: text.readline(BLOCK_BYTES), "")
    decoded = (line if is_utf16 or line.isascii() else decode(line.encode("latin-1")) for line in lines)
    return sheet.rows_of(line.removesuffix("\x1a") for line in decoded)


def _text_rows(sheet: Sheet, stream: Stream, found: dict[str, str]) -> Iterator[Rows]:
    for some in gathered(_rows_of(sheet, stream), lambda row: 100 + sum(map(len, row.cells)), BLOCK_BYTES):
        columns = {field: pa.array([row.get(name) for row in some]) for field, name in found.items()}
        yield pa.record_batch(columns), [row.line for row in some]


def _index_rows(path: Path, column: str) -> Iterator[Rows]:
    with open_input(path) as file:
        for stream in unwrap(file, path, lambda _: True):
            if not stream.head.startswith(PARQUET_MAGIC):
                yield from _text_rows(_sheet_of(stream, column), stream, {column: column})
                continue
            with _opened(path) as table:
                if column not in (names := table.schema_arrow.names):
                    raise InputError(
                        path, f"there is no column '{column}'", f"Set sources.columns.row to one of {names}."
                    )
                yield from _parquet_rows(table, {column: column})
