"""How close each hit is, and the release in which a protein first had a relative so close."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plmflow.core.arrow import Indices
from plmflow.exposure.config import BANDS
from plmflow.exposure.queries import QuerySet
from plmflow.homology.hit_store import hit_files
from plmflow.ledger.database import Connection, read_parquet

# A level is a place in `BANDS`. This one follows them all.
UNRELATED = len(BANDS)

_NO_HITS = """(SELECT 0::UBIGINT AS query_hi, 0::UBIGINT AS query_lo, 0::UBIGINT AS hi, 0::UBIGINT AS lo,
    0::DOUBLE AS identity, 0::DOUBLE AS query_coverage WHERE false)"""


def graded_hits(folders: Sequence[Path], coverage: float) -> str:
    """SQL for each pair's digests, its `level`, and its `identity`, which is null if too little is aligned."""
    files = [file for folder in folders for file in hit_files(folder)]
    by_identity = " ".join(
        f"WHEN identity >= {int(band) / 100}::DOUBLE THEN {level}" for level, band in enumerate(BANDS) if band.isdigit()
    )
    return f"""(
        SELECT *, CASE WHEN hi = query_hi AND lo = query_lo THEN {BANDS.index("exact")} {by_identity}
            ELSE {BANDS.index("any")} END AS level
        FROM (SELECT query_hi, query_lo, hi, lo,
                CASE WHEN query_coverage >= '{coverage!r}'::DOUBLE THEN identity END AS identity
            FROM {read_parquet(files) if files else _NO_HITS}))"""


def first_releases(connection: Connection, queries: QuerySet, folders: Sequence[Path], coverage: float) -> Indices:
    """For each sequence and band, the place among `folders` of the first with such a hit, or `len(folders)`.

    A layer holds only what no earlier one does, so a hit's layer is the release that it came with.
    """
    firsts = np.full((len(queries.sequences), len(BANDS)), len(folders))
    connection.register("queries", queries.digests())
    for position, folder in reversed(list(enumerate(folders))):
        closest = connection.execute(
            f"""SELECT row, min(level) AS level
            FROM {graded_hits([folder], coverage)} JOIN queries USING (query_hi, query_lo) GROUP BY row"""
        ).fetchnumpy()
        for level in range(len(BANDS)):
            firsts[closest["row"][closest["level"] <= level], level] = position
    return firsts
