"""The first half of ingestion: records sorted into compressed buckets by digest, so that each fits in memory."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import RECORDS, SEQUENCES
from plmflow.core.digest import digest_sequences
from plmflow.core.iterables import gathered, map_in_order

BUCKETS = 256

_RUN_BYTES = 32 << 20
_SCHEMA = pa.schema([*RECORDS, SEQUENCES.field("hi"), SEQUENCES.field("lo")])
_FRAME = struct.Struct("<QQ")


class Buckets:
    def __init__(self, folder: Path) -> None:
        self._paths = [folder / f"bucket-{index:03d}" for index in range(BUCKETS)]
        self.rows = self.bytes = 0

    def fill(self, batches: Iterable[pa.RecordBatch], threads: int) -> None:
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in self._paths]
            for pieces in map_in_order(_sort_into_pieces, self._runs(batches), threads):
                for index, size, compressed in pieces:
                    files[index].write(_FRAME.pack(size, len(compressed)))
                    files[index].write(compressed)

    def take(self, indices: range) -> pa.Table:
        """The records of some buckets, which are then deleted."""
        codec, batches = pa.Codec("zstd"), []
        for index in indices:
            with self._paths[index].open("rb") as file:
                while frame := file.read(_FRAME.size):
                    size, compressed_size = _FRAME.unpack(frame)
                    message = codec.decompress(file.read(compressed_size), size)
                    batches.append(pa.ipc.read_record_batch(message, _SCHEMA))
            self._paths[index].unlink()
        return pa.Table.from_batches(batches, _SCHEMA)

    def _runs(self, batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.RecordBatch]]:
        for run in gathered(batches, lambda batch: batch.nbytes, _RUN_BYTES):
            self.rows += sum(map(len, run))
            self.bytes += sum(batch.nbytes for batch in run)
            yield run


def _sort_into_pieces(run: list[pa.RecordBatch]) -> list[tuple[int, int, pa.Buffer]]:
    records = pa.concat_batches(run)
    hi, lo = digest_sequences(records["sequence"])
    buckets = (hi >> np.uint64(56)).astype(np.uint8)
    keyed = pa.RecordBatch.from_arrays([*records.columns, pa.array(hi), pa.array(lo)], schema=_SCHEMA)
    ordered = keyed.take(np.argsort(buckets, kind="stable"))
    codec, pieces, start = pa.Codec("zstd", 1), [], 0
    for index, count in enumerate(np.bincount(buckets).tolist()):
        if count:
            message = ordered.slice(start, count).serialize()
            pieces.append((index, len(message), codec.compress(message)))
            start += count
    return pieces
