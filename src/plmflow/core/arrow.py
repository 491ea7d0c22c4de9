"""The Arrow tables that stages exchange: their schemas, their columns as NumPy arrays, and their Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from plmflow.core.checksums import checked

# Every reader yields this. Sequences are normalised, so they have the letters A to Z and nothing else.
RECORDS = pa.schema(
    [("identifier", pa.string()), ("sequence", pa.string()), ("taxon", pa.int32()), ("members", pa.int32())]
)
# UniRef's XML, and some tables, also name each record's clusters at these levels.
CLUSTER_LEVELS = ("uniref90", "uniref50")
CLUSTERED_RECORDS = pa.schema([*RECORDS, *((level, pa.string()) for level in CLUSTER_LEVELS)])

# Sequences are keyed by their xxh3-128 digest. It is two columns because DuckDB writes a 128-bit integer to
# Parquet as a double, without a warning.
SEQUENCES = pa.schema([("hi", pa.uint64()), ("lo", pa.uint64()), ("sequence", pa.large_string())])

# Every search program yields this. Queries and targets are row numbers, which no program can rewrite.
# Identity and coverage are null where a program only scores.
HITS = pa.schema(
    [
        ("query", pa.int64()),
        ("target", pa.int64()),
        ("evalue", pa.float64()),
        ("identity", pa.float64()),
        ("query_coverage", pa.float64()),
        ("target_coverage", pa.float64()),
    ]
)


Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


def unpack_strings(strings: pa.Array) -> tuple[Bytes, Indices]:
    """Return all the strings' bytes end to end, and the strings' offsets in them, from 0."""
    if len(strings) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    is_large = strings.type in (pa.large_string(), pa.large_binary())
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64 if is_large else np.int32)
    offsets = offsets[strings.offset : strings.offset + len(strings) + 1].astype(np.int64)
    return np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def pack_strings(data: Bytes, offsets: Indices) -> pa.Array:
    """Undo `unpack_strings`, for under 2 GiB. The bytes are not checked to be UTF-8."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def offsets_of(lengths: Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def residues_in(sequences: pa.Array | pa.ChunkedArray) -> int:
    return int(pc.sum(pc.binary_length(sequences)).as_py() or 0)


def open_stored(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(checked(path))


def read_stored(path: Path, columns: list[str] | None = None) -> pa.Table:
    with open_stored(path) as file:
        return file.read(columns)


def read_by_row_group(path: Path) -> Iterator[pa.RecordBatch]:
    with open_stored(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group).to_batches()
