"""A test set's public table: a row for each member, release and pool."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.atomic import replacing
from plmflow.core.documents import Document, to_text
from plmflow.exposure.config import BANDS
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.relatives import Counts

_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("task", "identifier", "digest", "year", "among", "method")),
        ("exact", pa.bool_()),
        ("nearest_identity", pa.float64()),
        *((f"relatives_{band}", pa.int64()) for band in BANDS[1:]),
        ("simulated", pa.bool_()),
    ]
)


class Section(NamedTuple):
    year: str
    among: str
    method: str | None
    counts: Counts


def write_table(path: Path, queries: QuerySet, sections: Iterable[Section], about: Document) -> None:
    """Write the table as Parquet. `about` is a result, and goes into the file's metadata."""
    rows = queries.members["row"].to_numpy()
    schema = _SCHEMA.with_metadata({"plmflow": to_text("result", about)})
    words = zip(queries.sequences["hi"].to_pylist(), queries.sequences["lo"].to_pylist(), strict=True)
    digests = pa.array([f"{hi:016x}{lo:016x}" for hi, lo in words], pa.string()).take(rows)
    with replacing(path) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:
        for year, among, method, counts in sections:
            exact, *banded = counts.relatives[rows].T
            columns = [
                queries.members["task"],
                queries.members["identifier"],
                digests,
                *(pa.repeat(pa.scalar(text, pa.string()), len(rows)) for text in (year, among, method)),
                exact > 0,
                pa.array(counts.nearest[rows], from_pandas=True),
                *banded,
                pa.repeat(about["simulated"], len(rows)),
            ]
            writer.write_table(pa.table(columns, schema=schema))
