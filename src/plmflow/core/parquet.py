"""Reading the store's Parquet files, once they have been checked."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.checksums import checked


def open_stored(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(checked(path))


def read_stored(path: Path, columns: list[str] | None = None) -> pa.Table:
    with open_stored(path) as file:
        return file.read(columns)


def read_by_row_group(path: Path) -> Iterator[pa.RecordBatch]:
    with open_stored(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group).to_batches()
