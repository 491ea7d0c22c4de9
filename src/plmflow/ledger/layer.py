"""A stored layer: one release's records, and the sequences that it was the first to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa

from plmflow.core.arrow import open_stored, read_by_row_group
from plmflow.core.checksums import checked
from plmflow.core.documents import read_document
from plmflow.ledger.database import read_parquet
from plmflow.ledger.files import MANIFEST

Table = Literal["records", "sequences"]


@dataclass(frozen=True)
class Partition:
    """One of `count` equal ranges of digests. Counts are powers of two, so ranges of any two layers nest."""

    index: int = 0
    count: int = 1

    @property
    def condition(self) -> str:
        width = 2**64 // self.count
        return f"hi BETWEEN {self.index * width}::UBIGINT AND {(self.index + 1) * width - 1}::UBIGINT"

    def overlapping(self, count: int) -> range:
        """Return those of `count` ranges that share digests with this one."""
        first = self.index * count // self.count
        return range(first, first + max(1, count // self.count))


def partition_file(folder: Path, table: Table, index: int) -> Path:
    return folder / table / f"{index:03d}.parquet"


@dataclass(frozen=True)
class Layer:
    folder: Path
    parent: str | None
    partitions: int
    read: int
    """The number of records accepted from the source, duplicates included."""
    rejected: int
    records: int
    sequences: int
    clusters: Sequence[str] = ()
    """The levels, such as `uniref50`, at which its records name their clusters."""

    @classmethod
    def open(cls, folder: Path) -> "Layer":
        return cls(folder, **read_document(folder / MANIFEST, "layer"))

    @property
    def name(self) -> str:
        return self.folder.name

    def rows(self, table: Table, partition: Partition) -> str:
        """Return SQL for the rows of a table in a range of digests."""
        files = [partition_file(self.folder, table, index) for index in partition.overlapping(self.partitions)]
        return f"(SELECT * FROM {read_parquet(files)} WHERE {partition.condition})"

    def check(self, table: Table) -> None:
        for index in range(self.partitions):
            checked(partition_file(self.folder, table, index))

    def new_sequences(self) -> Iterator[pa.RecordBatch]:
        """Yield the sequences that were first seen in this layer, in digest order."""
        for index in range(self.partitions):
            yield from read_by_row_group(partition_file(self.folder, "sequences", index))

    def new_sequences_in(self, rows: range) -> pa.Table:
        """Return some of `new_sequences`, without reading the row groups of the others."""
        pieces, first = [], 0
        for index in range(self.partitions):
            with open_stored(partition_file(self.folder, "sequences", index)) as file:
                for group in range(file.num_row_groups):
                    end = first + file.metadata.row_group(group).num_rows
                    if first < rows.stop and rows.start < end:
                        pieces.append(file.read_row_group(group)[max(0, rows.start - first) : rows.stop - first])
                    first = end
        return pa.concat_tables(pieces).combine_chunks()


def with_ancestors(folder: Path) -> list[Layer]:
    """List the layers of the history up to this one, oldest first."""
    layers = [Layer.open(folder)]
    while layers[0].parent:
        layers.insert(0, Layer.open(folder.with_name(layers[0].parent)))
    return layers


def partitions_of(layers: Sequence[Layer]) -> list[Partition]:
    count = max(layer.partitions for layer in layers)
    return [Partition(index, count) for index in range(count)]


def sequences_of(layers: Sequence[Layer], partition: Partition) -> str:
    """Return SQL for every sequence of a history, in a range of digests."""
    return f"({' UNION ALL '.join(layer.rows('sequences', partition) for layer in layers)})"
