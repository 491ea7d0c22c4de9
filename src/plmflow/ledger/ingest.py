"""Reading a source into a layer. Records are first sorted into compressed buckets by digest, then written."""

import csv
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import CLUSTER_LEVELS, CLUSTERED_RECORDS, SEQUENCES
from plmflow.core.atomic import build_once
from plmflow.core.digest import digest_sequences
from plmflow.core.documents import write_document
from plmflow.core.iterables import gathered, map_in_order
from plmflow.core.messages import Progress
from plmflow.ledger.database import Connection, connect, fetch_table
from plmflow.ledger.files import MANIFEST, REJECTED
from plmflow.ledger.layer import (
    Layer,
    Partition,
    partition_file,
    sequences_of,
    with_ancestors,
)
from plmflow.sources.reader import OnMalformed

BUCKETS = 256

_RUN_BYTES = 32 << 20
_SCHEMA = pa.schema([*CLUSTERED_RECORDS, SEQUENCES.field("hi"), SEQUENCES.field("lo")])
_FRAME = struct.Struct("<QQ")


class Buckets:
    def __init__(self, folder: Path) -> None:
        self._paths = [folder / f"bucket-{index:03d}" for index in range(BUCKETS)]
        self.rows = self.bytes = 0
        self.levels: set[str] = set()
        """The levels at which any record names its cluster."""

    def fill(self, batches: Iterable[pa.RecordBatch], threads: int) -> None:
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in self._paths]
            for pieces in map_in_order(_sort_into_pieces, self._runs(batches), threads):
                for index, size, compressed in pieces:
                    files[index].write(_FRAME.pack(size, len(compressed)))
                    files[index].write(compressed)

    def take(self, indices: range) -> pa.Table:
        """Return the records of some buckets, and delete those buckets."""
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
            whole = list(map(_with_every_column, run))
            self.levels |= {name for name in CLUSTER_LEVELS for rows in whole if rows[name].null_count < len(rows)}
            yield whole


def _with_every_column(batch: pa.RecordBatch) -> pa.RecordBatch:
    absent = [pa.nulls(len(batch), kind) for kind in CLUSTERED_RECORDS.types[batch.num_columns :]]
    return pa.RecordBatch.from_arrays([*batch.columns, *absent], schema=CLUSTERED_RECORDS)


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


_PARTITION_BYTES = 32 << 20
# Sequences go in small row groups, so that one can be looked up without reading much else.
_SEQUENCES_PER_GROUP = 16_384
_RECORDS_PER_GROUP = 131_072


def build_layer(
    folder: Path,
    parent: Path | None,
    read: Callable[[OnMalformed], Iterable[pa.RecordBatch]],
    allocation: Allocation,
    partitions: int | None = None,
) -> Layer:
    """Make the layer unless it exists. `read` gives the records, and is handed a way to set one aside.

    The number of partitions follows from the size unless given. No query's answer depends on it.
    """

    def fill(draft: Path) -> None:
        buckets = Buckets(draft)
        rejected = _read_into(buckets, read, draft / REJECTED, allocation.threads)
        count = partitions or _partitions_for(buckets.bytes)
        ancestors = with_ancestors(parent) if parent else []
        records, sequences = _write_partitions(draft, buckets, count, ancestors, allocation)
        manifest = {
            "parent": parent.name if parent else None,
            "partitions": count,
            "read": buckets.rows,
            "rejected": rejected,
            "records": records,
            "sequences": sequences,
            **({"clusters": sorted(buckets.levels)} if buckets.levels else {}),
        }
        write_document(draft / MANIFEST, "layer", manifest)

    build_once(folder, fill)
    return Layer.open(folder)


def _read_into(
    buckets: Buckets, read: Callable[[OnMalformed], Iterable[pa.RecordBatch]], listing: Path, threads: int
) -> int:
    rejected = 0
    with listing.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(["place", "problem"])

        def set_aside(place: str, identifier: str, cause: str) -> None:
            nonlocal rejected
            rejected += 1
            # No cell starts with the file's own text, which a spreadsheet might run as a formula.
            writer.writerow([f"in {place}", f"the record {identifier!r} {cause}"])

        buckets.fill(read(set_aside), threads)
    return rejected


def _partitions_for(size: int) -> int:
    return min(BUCKETS, 1 << (size // _PARTITION_BYTES).bit_length())


def _write_partitions(
    draft: Path, buckets: Buckets, count: int, ancestors: Sequence[Layer], allocation: Allocation
) -> tuple[int, int]:
    (draft / "records").mkdir()
    (draft / "sequences").mkdir()
    # A partition is held about three times over, in the half of the memory that is not DuckDB's.
    at_once = min(allocation.threads, allocation.memory_bytes // (6 * buckets.bytes // count + 1))
    progress = Progress("writing the layer", count)
    records = sequences = 0
    with connect(allocation) as connection:
        write = partial(_write_partition, connection, draft, buckets, ancestors)
        written = map_in_order(write, (Partition(index, count) for index in range(count)), at_once)
        for done, (new_records, new_sequences) in enumerate(written, start=1):
            records = records + new_records
            sequences = sequences + new_sequences
            progress.update(done)
    return records, sequences


def _write_partition(
    connection: Connection, draft: Path, buckets: Buckets, ancestors: Sequence[Layer], partition: Partition
) -> tuple[int, int]:
    incoming = buckets.take(partition.overlapping(BUCKETS))
    keys = incoming.drop_columns("sequence").append_column("position", pa.array(np.arange(len(incoming))))
    unless_known = f"ANTI JOIN {sequences_of(ancestors, partition)} USING (hi, lo)" if ancestors else ""
    clusters = "".join(f", min({level}) AS {level}" for level in sorted(buckets.levels))
    with connection.cursor() as cursor:
        cursor.register("incoming", keys.combine_chunks())
        records = fetch_table(
            cursor,
            f"""SELECT hi, lo, identifier, min(taxon) AS taxon, max(members) AS members {clusters}
            FROM incoming GROUP BY hi, lo, identifier ORDER BY hi, lo, identifier""",
        )
        new = fetch_table(
            cursor,
            f"SELECT hi, lo, min(position) AS position FROM incoming {unless_known} GROUP BY hi, lo ORDER BY hi, lo",
        )
    all_sequences = incoming["sequence"].cast(pa.large_string()).combine_chunks()
    del incoming
    sequences = pa.Table.from_arrays([new["hi"], new["lo"], all_sequences.take(new["position"])], schema=SEQUENCES)
    _write(records, partition_file(draft, "records", partition.index), _RECORDS_PER_GROUP)
    _write(sequences, partition_file(draft, "sequences", partition.index), _SEQUENCES_PER_GROUP)
    return len(records), len(sequences)


def _write(table: pa.Table, path: Path, rows_per_group: int) -> None:
    pq.write_table(
        table,
        path,
        row_group_size=rows_per_group,
        compression="zstd",
        compression_level=1,
        use_dictionary=["taxon", "members"],
        # Lengths are stored apart from the letters, which then compress to their entropy.
        column_encoding={
            "sequence": "DELTA_LENGTH_BYTE_ARRAY",
            **dict.fromkeys(("identifier", *CLUSTER_LEVELS), "DELTA_BYTE_ARRAY"),
        },
        write_statistics=["hi"],
        write_page_checksum=True,
    )
