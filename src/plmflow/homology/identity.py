"""Sequence identity, as a criterion for keeping proteins apart.

It is the number of identical residues in the best local alignment, over the number of aligned pairs or 80% of the
shorter sequence, whichever is more. So a short match that is perfect counts for little.

No alignment is traced back. Each score is scaled up, and its low bits count the identities or the aligned pairs. Of
alignments that tie, that gives the most identities and the fewest pairs, so no aligner's choice among them gives more.
"""

import numpy as np
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Floats, Indices
from plmflow.homology.all_pairs import BLOSUM62, GAPS, coded, over_all_pairs
from plmflow.homology.kernel import LETTERS, Coded, best_scores
from plmflow.homology.searcher import Pairs

COVERAGE = 0.8

# Only the twenty standard residues can be identical.
_IS_IDENTICAL = np.diag(np.arange(LETTERS) < 20)
# Up to this length of the shorter sequence, a scaled score fits in 32 bits.
_LONGEST_IN_32_BITS = 10_000


def identity_criterion(identity: float) -> str:
    return (
        f"Related means over {100 * identity:g}% identical, in the best local alignment and counted over at least "
        f"{COVERAGE:.0%} of the shorter protein."
    )


def pairs_above(
    queries: pa.Array, targets: pa.Array | None, least: float, allocation: Allocation
) -> tuple[Pairs, Floats]:
    """Find every pair with over this identity, in order. Without targets, the pairs are those among the queries."""

    def above(rows: Indices, among: Indices, values: Floats) -> tuple[Indices, Indices, Floats]:
        return rows[values > least], among[values > least], values[values > least]

    found = over_all_pairs(queries, targets, lambda a, b: _identities(a, b, least), above, allocation)
    rows, among, values = map(np.concatenate, zip((*np.empty((2, 0), np.int64), np.empty(0)), *found, strict=True))
    order = np.lexsort((among, rows))
    return Pairs(rows, among)[order], values[order]


def identities_of(sequences: pa.Array, pairs: Pairs) -> Floats:
    texts, found = coded(sequences), np.empty(len(pairs))
    by_query = [_identities(texts[query : query + 1], texts[others], 0)[0] for query, others in pairs.by_query()]
    found[np.argsort(pairs.codes())] = np.concatenate([np.empty(0), *by_query])
    return found


def _identities(queries: Coded, targets: Coded, least: float) -> Floats:
    """Return each query's identity with each target. One that cannot be over `least` may be overstated up to it."""
    shorter = np.minimum.outer(queries.lengths, targets.lengths)
    bits, scale = (32, 1 << 14) if shorter.max() <= _LONGEST_IN_32_BITS else (64, 1 << 20)
    gaps = GAPS[0] * scale, GAPS[1] * scale
    scores, identical = np.divmod(best_scores(queries, targets, BLOSUM62 * scale + _IS_IDENTICAL, gaps, bits), scale)
    # Rounding makes it the nearest number to the true fraction, so that a pair of exactly 30% is not over 0.3.
    divisors = np.round(shorter * COVERAGE * 10)
    if (is_open := 10 * identical / divisors > least).any():
        rows, among = np.flatnonzero(is_open.any(axis=1)), np.flatnonzero(is_open.any(axis=0))
        block = np.ix_(rows, among)
        aligned = scores[block] * scale - best_scores(queries[rows], targets[among], BLOSUM62 * scale - 1, gaps, bits)
        divisors[block] = np.maximum(divisors[block], 10 * aligned)
    identities: Floats = 10 * identical / divisors
    return identities
