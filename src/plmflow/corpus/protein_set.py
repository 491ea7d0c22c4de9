"""A stored set of distinct proteins, in digest order, in shards that jobs can share out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core.arrow import SEQUENCES, read_stored, residues_in
from plmflow.core.atomic import build_once
from plmflow.core.digest import CollectionDigest, digest_sequences
from plmflow.core.documents import read_document, write_document

PROTEINS = pa.schema([*SEQUENCES, ("identifier", pa.string())])

# Changing this would change the order of a head's training data.
SHARD_RESIDUES = 10_000_000

_MANIFEST = "proteins.json"


@dataclass(frozen=True)
class ProteinSet:
    folder: Path
    digest: str
    sequences: int
    residues: int
    shards: int

    @classmethod
    def open(cls, folder: Path) -> "ProteinSet":
        return cls(folder, **read_document(folder / _MANIFEST, "labels"))

    @classmethod
    def store(
        cls, folder: Path, records: Iterable[pa.RecordBatch], shard_residues: int = SHARD_RESIDUES
    ) -> "ProteinSet":
        """Store a set unless it exists. Its rows come in digest order, with `sequence` and perhaps `identifier`."""

        def fill(draft: Path) -> None:
            digest = CollectionDigest()
            counts = dict.fromkeys(("sequences", "residues", "shards"), 0)
            for shard in _in_shards(_distinct(records), shard_residues):
                pq.write_table(shard, draft / shard_name(counts["shards"]), compression="zstd")
                digest.add(shard)
                counts["sequences"] += len(shard)
                counts["residues"] += residues_in(shard["sequence"])
                counts["shards"] += 1
            write_document(draft / _MANIFEST, "labels", {"digest": digest.hex(), **counts})

        build_once(folder, fill)
        return cls.open(folder)

    def files(self) -> list[Path]:
        return [self.folder / shard_name(index) for index in range(self.shards)]

    def shard(self, index: int) -> pa.Table:
        return read_stored(self.folder / shard_name(index)).combine_chunks()

    def first(self, count: int) -> pa.Table:
        """Return the first proteins. They are a uniform sample, since digest order is a shuffle."""
        rows = PROTEINS.empty_table()
        for index in range(self.shards):
            if len(rows) < count:
                rows = pa.concat_tables([rows, self.shard(index)])
        return rows[:count].combine_chunks()


def shard_name(index: int) -> str:
    return f"{index:05d}.parquet"


def _distinct(records: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    previous = None
    for batch in filter(len, records):
        hi, lo = digest_sequences(batch["sequence"])
        is_first = np.append((hi[0], lo[0]) != previous, (hi[1:] != hi[:-1]) | (lo[1:] != lo[:-1]))
        previous = hi[-1], lo[-1]
        identifiers = batch["identifier"] if "identifier" in batch.schema.names else pa.nulls(len(batch))
        yield pa.RecordBatch.from_arrays([hi, lo, batch["sequence"], identifiers], schema=PROTEINS).filter(is_first)


def _in_shards(batches: Iterable[pa.RecordBatch], shard_residues: int) -> Iterator[pa.Table]:
    """Cut the rows into shards, at places that depend on the sequences and not on how they were batched."""
    held: list[pa.RecordBatch] = []
    residues = 0
    for batch in batches:
        while len(batch):
            totals = residues + np.cumsum(pc.binary_length(batch["sequence"]).to_numpy())
            taken = min(len(batch), int(np.searchsorted(totals, shard_residues)) + 1)
            held.append(batch[:taken])
            batch, residues = batch[taken:], int(totals[taken - 1])
            if residues >= shard_residues:
                yield pa.Table.from_batches(held)
                held, residues = [], 0
    if held:
        yield pa.Table.from_batches(held)
