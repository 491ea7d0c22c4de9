"""Columns of text as FASTA or TSV bytes."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.arrow import unpack_strings
from plmflow.core.tables import FORMULA_MARKS, inert


def as_fasta(identifiers: pa.Array, sequences: pa.Array) -> bytes:
    return _join(">", identifiers, "\n", sequences, "\n")


def as_tsv(*columns: pa.Array) -> bytes:
    """Format TSV for programs, whose CSV readers get every cell back. Only one that begins with a quote is quoted."""
    parts = [part for column in columns for part in (_changed(column, '"', _quoted), "\t")]
    return _join(*parts[:-1], "\n")


def as_sheet(*columns: pa.Array) -> bytes:
    """Format TSV for people, in which no cell is one that a spreadsheet would run."""
    return as_tsv(*(_changed(column, FORMULA_MARKS, inert) for column in columns))


WRITERS: dict[str, Callable[..., bytes]] = {"fasta": as_fasta, "tsv": as_tsv, "sheet": as_sheet}


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _changed(column: pa.Array, marks: str, change: Callable[[str], str]) -> pa.Array:
    """Change those cells that begin with one of the marks."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    is_marked = pc.is_in(pc.utf8_slice_codeunits(column, 0, 1), pa.array(list(marks), column.type))
    if not pc.any(is_marked).as_py():
        return column
    cells = pa.array(map(change, column.filter(is_marked).to_pylist()), column.type)
    return pc.replace_with_mask(column, is_marked, cells)


def _join(*parts: pa.Array | str) -> bytes:
    text = pa.large_string()
    typed = [pa.scalar(part, text) if isinstance(part, str) else part.cast(text) for part in (*parts, "")]
    return unpack_strings(pc.binary_join_element_wise(*typed))[0].tobytes()
