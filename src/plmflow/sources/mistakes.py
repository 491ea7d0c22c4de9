"""What is made of letters and is no protein, so that it would otherwise be read as one."""

import logging
import re
from contextlib import AbstractContextManager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.arrow import unpack_strings
from plmflow.core.errors import InputError

log = logging.getLogger(__name__)

_NUCLEOTIDES = np.frombuffer(b"ACGTUN", np.uint8)
_SHORTEST = 12
_PDB_NUCLEIC_ACID = re.compile(r"^>(\S+) mol:na ", re.MULTILINE)
# SignalP and DeepTMHMM label residues with the first letters, and DSSP with the second.
_LABELS = re.compile(r"[SLTPIMOB]{10,}|[HECGITSBL]{10,}", re.IGNORECASE)


def require_proteins(batches: list[pa.RecordBatch], place: str) -> None:
    """Refuse DNA or RNA. Proteins are about 27% A, C, G, T, U and N, and it takes 20 letters to tell."""
    samples = [unpack_strings(batch["sequence"])[0][:200_000] for batch in batches]
    letters = np.concatenate(samples) if samples else np.empty(0, np.uint8)
    if len(letters) >= 20 and np.isin(letters, _NUCLEOTIDES).mean() >= 0.9:
        raise InputError(place, "it holds nucleotides, not proteins", "Give their translations.")


def check_start_of_fasta(head: str, place: str) -> None:
    """Refuse formats that pass for FASTA. One odd record proves nothing, since among millions some are odd."""
    if nucleic := _PDB_NUCLEIC_ACID.search(head):
        cause = f"it holds nucleotides among its proteins, such as {nucleic[1][:80]!r}"
        raise InputError(place, cause, "Keep only the records that are marked mol:protein.")
    entries = [
        [line for line in map(str.strip, entry.splitlines()[1:]) if line] for entry in re.split(r"[\r\n]>", head)
    ]
    labelled = [
        lines[1]
        for lines in entries
        if len(lines) == 2 and len(lines[0]) == len(lines[1]) and _LABELS.fullmatch(lines[1])
        if not _LABELS.fullmatch(lines[0])
    ]
    if 2 * len(labelled) > sum(map(bool, entries)):
        cause = f"its records have a third line, such as {labelled[0][:30]!r}, that looks like a label for each residue"
        raise InputError(place, cause, "Remove those lines. If they are residues, join each to the line above it.")


class NucleotideWatch(AbstractContextManager["NucleotideWatch"]):
    """Warns of records that have only the four bases. They are kept, since a few true proteins have no other letter."""

    def __init__(self, place: str) -> None:
        self._place, self._count, self._first = place, 0, ""

    def see(self, records: pa.RecordBatch) -> None:
        letters, offsets = unpack_strings(records["sequence"])
        # Most proteins begin with M, so few are looked at whole.
        some = records.filter(np.isin(letters[offsets[:-1]], _NUCLEOTIDES) & (np.diff(offsets) >= _SHORTEST))
        for pattern in ("^[ACGTUN]+$", "A", "C", "G", "[TU]"):
            some = some.filter(pc.match_substring_regex(some["sequence"], pattern))
        if len(some):
            self._count, self._first = self._count + len(some), self._first or some["identifier"][0].as_py()

    def __exit__(self, *failure: object) -> None:
        if self._count and not any(failure):
            log.warning(
                "%s: %s of its records look like nucleotides, such as %r. They are read as proteins, so remove any "
                "that are not.",
                *(self._place, f"{self._count:,}", self._first[:80]),
            )


def warn_of_repeats(place: object, count: int, example: str) -> None:
    if count:
        log.warning(
            "%s: %s of its identifiers are repeated, such as %r. Every record is kept, but the output cannot tell "
            "them apart.",
            *(place, f"{count:,}", example[:80]),
        )


def warn_of_repeats_among(place: object, identifiers: pa.Array | pa.ChunkedArray) -> None:
    counts = pc.value_counts(identifiers)
    repeated = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    warn_of_repeats(place, len(repeated), repeated[0].as_py() if len(repeated) else "")
