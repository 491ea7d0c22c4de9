"""Finding a test set's hits in a layer, grading them by band of identity, and keeping the proteins that have none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.exposure.config import BANDS, Criteria
from plmflow.exposure.queries import Member, QuerySet
from plmflow.homology import cascade, hit_store
from plmflow.homology.config import HomologyConfig
from plmflow.homology.hit_store import hit_files
from plmflow.homology.mmseqs import Mmseqs
from plmflow.homology.searcher import StoredSearcher
from plmflow.homology.smith_waterman import SmithWaterman
from plmflow.ledger.database import Connection, fetch_table, read_parquet
from plmflow.ledger.layer import Layer, Partition


def search_layer(queries: QuerySet, layer: Layer, criteria: Criteria, allocation: Allocation) -> Path:
    """Search a layer unless that has been done, and return the folder of hits."""
    searcher: StoredSearcher
    if criteria.search == "cascade":
        searcher = cascade.CascadeSearcher(HomologyConfig(evalue=criteria.evalue, db_size=criteria.db_size))
        shard_residues = cascade.SHARD_RESIDUES
    else:
        searcher = Mmseqs(criteria.evalue, criteria.db_size, criteria.sensitivity)
        shard_residues = hit_store.SHARD_RESIDUES
    folder = hit_store.hits_folder(queries.digest, searcher, layer.name)
    targets = layer.new_sequences()
    hit_store.search_once(folder, searcher, queries.sequences, targets, layer.sequences, allocation, shard_residues)
    return folder


# A level is a place in `BANDS`. This one follows them all.
UNRELATED = len(BANDS)

_NO_HITS = """(SELECT 0::UBIGINT AS query_hi, 0::UBIGINT AS query_lo, 0::UBIGINT AS hi, 0::UBIGINT AS lo,
    0::DOUBLE AS identity, 0::DOUBLE AS query_coverage WHERE false)"""


def graded_hits(folders: Sequence[Path], coverage: float) -> str:
    """Return SQL for each pair's digests, `level` and `identity`. The identity is null if too little is aligned."""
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
    """Find, for each sequence and band, the index of the first of `folders` with such a hit, or `len(folders)`.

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


def candidates_of(connection: Connection, layer: Layer, year: str, count: int, criteria: Criteria) -> list[Member]:
    """Take a layer's first new sequences, which are a uniform sample. The year is given as their task."""
    if not layer.sequences:
        return []
    sample = layer.new_sequences_in(range(count))
    # What is too short or repetitive to find even itself would pass for new, whatever came before it.
    is_findable = SmithWaterman(criteria.evalue, criteria.db_size).finds_itself(sample["sequence"].combine_chunks())
    connection.register("sample", sample.filter(is_findable))
    named = fetch_table(
        connection,
        f"""SELECT min(identifier) AS identifier, any_value(sequence) AS sequence
        FROM sample JOIN {layer.rows("records", Partition())} USING (hi, lo)
        WHERE hi <= {sample["hi"][-1].as_py()}::UBIGINT GROUP BY hi, lo ORDER BY hi, lo""",
    )
    return [(year, row["identifier"], row["sequence"]) for row in named.to_pylist()]


def without_relatives(connection: Connection, candidates: QuerySet, hits: Sequence[Path]) -> Iterator[Member]:
    """Keep the candidates that have no significant hit, however short, and even if it was later removed."""
    is_new = first_releases(connection, candidates, hits, 0.0)[:, BANDS.index("any")] == len(hits)
    rows = candidates.members["row"].to_pylist()
    return (member for member, row in zip(candidates.listed(), rows, strict=True) if is_new[row])
