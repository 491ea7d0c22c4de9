"""DuckDB, held to the job's allocation."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.checksums import checked
from plmflow.core.errors import PlmflowError

Connection = duckdb.DuckDBPyConnection

# The rest is for Python, and for Arrow data on its way in and out.
_MEMORY_SHARE = 0.5


@contextmanager
def connect(allocation: Allocation) -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="plmflow-duckdb-", dir=allocation.scratch) as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "threads": allocation.threads,
            "memory_limit": f"{int(allocation.memory_mb * _MEMORY_SHARE)}MB",
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=settings) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection
        except duckdb.OutOfMemoryException:
            raise PlmflowError(
                "DuckDB",
                f"{allocation.memory_mb} MB of memory and the space in {allocation.scratch} were not enough",
                "Raise the rule's mem_mb, or point its tmpdir at a larger disk.",
            ) from None
        except duckdb.IOException as error:
            raise PlmflowError(
                "DuckDB",
                str(error),
                "Check the disk's free space and the file, then run the same command again.",
            ) from None


def literal(text: object) -> str:
    """Quote text as an SQL string, for places where a parameter cannot go."""
    return "'" + str(text).replace("'", "''") + "'"


def read_parquet(paths: Iterable[Path]) -> str:
    # DuckDB takes every path for a pattern.
    escaped = (str(path).translate({ord(mark): f"[{mark}]" for mark in "[*?"}) for path in map(checked, paths))
    return f"read_parquet([{', '.join(map(literal, escaped))}], hive_partitioning = false)"


def stream(connection: Connection, query: str) -> Iterator[pa.RecordBatch]:
    reader: pa.RecordBatchReader = connection.sql(query).to_arrow_reader(32_768)
    yield from reader


def fetch_table(connection: Connection, query: str) -> pa.Table:
    return connection.sql(query).to_arrow_table()
