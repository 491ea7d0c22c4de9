"""What counts as a protein record, whatever format it came in."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import CLUSTERED_RECORDS, RECORDS, Bytes, Indices, pack_strings, unpack_strings
from plmflow.core.errors import InputError

MAX_RESIDUES = 1_000_000
# More malformed records in one chunk are no accident, and listing them would take far more memory than the chunk.
MAX_REJECTIONS = 100_000

_NOT_A_LETTER = re.compile(r"[^A-Za-z]")
# BioMart and its like write a message where they have no sequence. Each of these words has an O or a U.
_MESSAGE = re.compile(r"\b(?:sequence|unavailable|unknown|found|error|none|null|not)\b", re.IGNORECASE)
_LONGEST_MESSAGE = 200
_REMEDIES = {
    "-": " (an alignment gap)",
    ".": " (an alignment gap, or a stop before the end)",
    "*": " (a stop before the end)",
}


@dataclass(frozen=True)
class Rejection:
    """A record that cannot be a protein. `position` is a line of text, an entry of XML or a row of Parquet."""

    position: int
    identifier: str
    cause: str


@dataclass(frozen=True)
class Parsed:
    """A parsed chunk of a file, which was `length` lines or entries long."""

    records: pa.RecordBatch
    length: int
    rejections: list[Rejection] = field(default_factory=list)

    def shifted(self, by: int) -> "Parsed":
        moved = [replace(rejection, position=rejection.position + by) for rejection in self.rejections]
        return replace(self, rejections=moved)


def normalise(text: str) -> str:
    """Return the sequence in upper case, with no spaces or final stop. Raise ValueError if it is no protein."""
    if len(text) < _LONGEST_MESSAGE and _MESSAGE.search(text):
        raise ValueError(f"has no sequence, but the words {text.strip()[:40]!r}")
    # Several dots would be a gap, or a sequence that was cut short.
    sequence = "".join(text.split(maxsplit=MAX_RESIDUES + 1)).removesuffix(".").rstrip("*")
    if not sequence:
        raise ValueError("has no sequence")
    if len(sequence) > MAX_RESIDUES:
        raise ValueError(f"is over {MAX_RESIDUES:,} residues long")
    if odd := _NOT_A_LETTER.search(sequence):
        raise ValueError(f"has {odd[0]!r} at residue {odd.start() + 1}{_REMEDIES.get(odd[0], '')}")
    return sequence.upper()


class RecordCollector:
    """A collector that takes records one at a time, for the parsers' general paths."""

    def __init__(self, place: str, schema: pa.Schema = RECORDS) -> None:
        self._place, self._schema = place, schema
        self._rows: list[tuple[object, ...]] = []
        self._rejections: list[Rejection] = []

    def add(self, position: int, identifier: str, text: str, *details: object) -> None:
        """Take a record. `details` are the values of the schema's other columns."""
        try:
            if not identifier:
                raise ValueError("has no identifier")
            self._rows.append((identifier, normalise(text), *details))
        except ValueError as error:
            self.reject(position, identifier, str(error))

    def reject(self, position: int, identifier: str, cause: str) -> None:
        self._rejections.append(Rejection(position, identifier, cause))
        if len(self._rejections) > MAX_REJECTIONS:
            first = self._rejections[0]
            raise InputError(
                self._place,
                f"over {MAX_REJECTIONS:,} records are malformed; for one, {first.identifier[:80]!r} {first.cause}",
                "Check that the file holds proteins.",
            )

    def finish(self, length: int) -> Parsed:
        columns = list(zip(*self._rows, strict=True)) or [()] * len(self._schema)
        arrays = [pa.array(column, kind) for column, kind in zip(columns, self._schema.types, strict=True)]
        return Parsed(pa.RecordBatch.from_arrays(arrays, schema=self._schema), length, self._rejections)


def clean_records(
    identifiers: pa.Array, residues: Bytes, offsets: Indices, *details: pa.Array
) -> pa.RecordBatch | None:
    """Finish a fast path. Return the batch if every record is already normal, or else None."""
    names, name_offsets = unpack_strings(identifiers)
    lengths = np.diff(offsets)
    if lengths.min() == 0 or lengths.max() > MAX_RESIDUES or np.diff(name_offsets).min() == 0:
        return None
    if residues.min() < ord("A") or residues.max() > ord("Z") or names.min() <= ord(" ") or names.max() > ord("~"):
        return None
    columns = [identifiers, pack_strings(residues, offsets), *details]
    return pa.RecordBatch.from_arrays(columns, schema=RECORDS if len(columns) == len(RECORDS) else CLUSTERED_RECORDS)
