"""Columns of text as FASTA or TSV bytes."""

import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.columns import unpack_strings


def as_fasta(identifiers: pa.Array, sequences: pa.Array) -> bytes:
    return _join(">", identifiers, "\n", sequences, "\n")


def as_tsv(*columns: pa.Array) -> bytes:
    parts = [part for column in columns for part in (column, "\t")]
    return _join(*parts[:-1], "\n")


def _join(*parts: pa.Array | str) -> bytes:
    text = pa.large_string()
    typed = [pa.scalar(part, text) if isinstance(part, str) else part.cast(text) for part in (*parts, "")]
    return unpack_strings(pc.binary_join_element_wise(*typed))[0].tobytes()
