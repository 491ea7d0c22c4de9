"""Arrow string columns as NumPy arrays, and back, without copying."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


def unpack_strings(strings: pa.Array) -> tuple[Bytes, Indices]:
    """All the bytes, end to end, and the offsets of the strings in them, from 0."""
    if len(strings) == 0:
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    is_large = strings.type in (pa.large_string(), pa.large_binary())
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64 if is_large else np.int32)
    offsets = offsets[strings.offset : strings.offset + len(strings) + 1].astype(np.int64)
    return np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def pack_strings(data: Bytes, offsets: Indices) -> pa.Array:
    """The inverse of `unpack_strings`, for under 2 GiB. The bytes are not checked to be UTF-8."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def offsets_of(lengths: Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def residues_in(sequences: pa.Array | pa.ChunkedArray) -> int:
    return int(pc.sum(pc.binary_length(sequences)).as_py() or 0)
