"""Temporal test sets: proteins of later releases that had no detectable relative in any release up to a year."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from plmflow.exposure.bands import first_releases
from plmflow.exposure.config import BANDS, Criteria
from plmflow.exposure.queries import Member, QuerySet
from plmflow.homology.smith_waterman import SmithWaterman
from plmflow.ledger.database import Connection, fetch_table
from plmflow.ledger.layer import Layer, Partition


def candidates_of(connection: Connection, layer: Layer, year: str, count: int, criteria: Criteria) -> list[Member]:
    """A uniform sample of a layer's new sequences, since digest order is a shuffle. Their task is the year."""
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
    """Any significant hit rules one out, however short, and even if it was later removed or decontaminated."""
    is_new = first_releases(connection, candidates, hits, 0.0)[:, BANDS.index("any")] == len(hits)
    rows = candidates.members["row"].to_pylist()
    return (member for member, row in zip(candidates.listed(), rows, strict=True) if is_new[row])
