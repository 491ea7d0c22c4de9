"""The one digest of a sequence, xxh3-128, and the digest of a collection of them."""

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from plmflow.core.arrow import SEQUENCES

Words = NDArray[np.uint64]


def digest_sequences(sequences: pa.Array) -> tuple[Words, Words]:
    """Return the high and the low 64 bits of each normalised sequence's digest."""
    as_bytes = sequences.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    words = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, as_bytes)), dtype=">u8").astype(np.uint64)
    return words[0::2].copy(), words[1::2].copy()


def in_digest_order(sequences: pa.Array | pa.ChunkedArray) -> pa.Table:
    """Return each sequence once, sorted by digest, so that names, order and repeats change nothing."""
    distinct = sequences.cast(pa.large_string()).unique()
    hi, lo = digest_sequences(distinct)
    return pa.Table.from_arrays([hi, lo, distinct], schema=SEQUENCES).take(np.lexsort((lo, hi)))


def name_of_set(sequences: pa.Table) -> str:
    """Name a validation or a test set that is in digest order. Its stored hits are found by this name."""
    digest = CollectionDigest()
    digest.add(sequences)
    return digest.hex()[:16]


class CollectionDigest:
    """A digest of sequences that are given in digest order. How they are batched or stored makes no difference."""

    def __init__(self) -> None:
        self._hash = xxhash.xxh3_128()

    def add(self, rows: pa.Table | pa.RecordBatch) -> None:
        pairs = np.column_stack([rows["hi"].to_numpy(), rows["lo"].to_numpy()])
        self._hash.update(pairs.astype(">u8").tobytes())

    def hex(self) -> str:
        return self._hash.hexdigest()
