"""Smith-Waterman in SIMD, through pyopal. A pair is scored once, since the score is the same both ways."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyopal
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Floats, Indices
from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.homology import statistics
from plmflow.homology.searcher import Pairs

# Opal counts a gap's first residue in its opening cost.
_ALIGNER = pyopal.Aligner(statistics.MATRIX, gap_open=12, gap_extend=1)
_RARE_RESIDUES = str.maketrans("UOJ", "CKX")

# Given a query's row, its score against every target, and the plain P-values: which targets to keep.
Keep = Callable[[int, Indices, Floats], NDArray[np.bool_]]


@dataclass(frozen=True)
class SmithWaterman:
    evalue: float
    db_size: int

    def version(self) -> str:
        return f"pyopal {version('pyopal')}"

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        if pairs is None:
            pairs, _, _ = score_all(queries, targets, lambda _, __, p: p * self.db_size <= self.evalue, allocation)
        evalues = p_values_of(queries, targets, pairs, allocation) * self.db_size
        unknown = [pa.nulls(len(pairs), pa.float64())] * 3
        hits = pa.RecordBatch.from_arrays([pairs.queries, pairs.targets, evalues, *unknown], schema=HITS)
        yield hits.filter(evalues <= self.evalue)

    def finds_itself(self, sequences: pa.Array) -> NDArray[np.bool_]:
        """False for what is too short or too repetitive for even a copy to be significant."""
        counts = statistics.residue_counts(statistics.mask_repeats(sequences))
        p_values = statistics.corrected_p_values(statistics.self_scores(counts), counts, counts)
        return p_values * self.db_size <= self.evalue


def score_all(
    queries: pa.Array, targets: pa.Array, keep: Keep, allocation: Allocation
) -> tuple[Pairs, Indices, Floats]:
    """Score every pair, and give those that are kept, with their scores and plain P-values."""
    lengths = pc.binary_length(targets).to_numpy().astype(np.int64)
    # With the longest first, no SIMD lane runs on alone at the end.
    order = np.argsort(-lengths, kind="stable")
    database = pyopal.Database(_texts(targets.take(order)))

    def score_one(task: tuple[int, str]) -> tuple[Indices, Indices, Indices, Floats]:
        row, text = task
        scores = np.empty(len(targets), np.int64)
        scores[order] = _scores(text, database)
        p_values = statistics.plain_p_values(scores, len(text) * lengths)
        kept = np.flatnonzero(keep(row, scores, p_values))
        return np.full(len(kept), row), kept, scores[kept], p_values[kept]

    nothing = np.empty(0, np.int64)
    found = [(nothing, nothing, nothing, np.empty(0))]
    progress = Progress("aligning", len(queries))
    for outcome in map_in_order(score_one, enumerate(_texts(queries) if len(targets) else []), allocation.threads):
        found.append(outcome)
        progress.update(len(found) - 1)
    rows, kept, scores, p_values = map(np.concatenate, zip(*found, strict=True))
    return Pairs(rows, kept), scores, p_values


def p_values_of(queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation) -> Floats:
    """Corrected for repeats and for composition."""
    (query_rows, query_of), (target_rows, target_of) = (
        np.unique(rows, return_inverse=True) for rows in (pairs.queries, pairs.targets)
    )
    masked = [statistics.mask_repeats(queries.take(query_rows)), statistics.mask_repeats(targets.take(target_rows))]
    texts = _texts(masked[0])
    database = pyopal.Database(_texts(masked[1]))
    query_counts, target_counts = map(statistics.residue_counts, masked)

    def score_one(task: tuple[int, Indices]) -> Floats:
        query, among = task
        scores = np.array(_scores(texts[query], database.extract(among.tolist())))
        return statistics.corrected_p_values(scores, query_counts[np.full(len(among), query)], target_counts[among])

    local = Pairs(query_of, target_of)
    p_values = np.empty(len(pairs))
    in_order = map_in_order(score_one, local.by_query(), allocation.threads)
    p_values[np.argsort(local.codes())] = np.concatenate([np.empty(0), *in_order])
    return p_values


def _texts(sequences: pa.Array) -> list[str]:
    return [text.translate(_RARE_RESIDUES) for text in sequences.to_pylist()]


def _scores(query: str, database: pyopal.Database) -> list[int]:
    return [result.score for result in _ALIGNER.align(query, database, mode="score", overflow="simple")]
