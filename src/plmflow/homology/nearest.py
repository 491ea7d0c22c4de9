"""Each sequence's nearest neighbour in a set, which is the one that it has the best local alignment with."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.homology.all_pairs import over_all_pairs
from plmflow.homology.searcher import Pairs
from plmflow.homology.smith_waterman import exact_scores

# This tells which targets may be the neighbours of their queries.
Rule = Callable[[Pairs], NDArray[np.bool_]]

_LAST_ROW = (1 << 32) - 1


def nearest(sequences: pa.Array, rules: Sequence[Rule], allocation: Allocation) -> list[Pairs]:
    """Under each rule, pair every sequence that may have a neighbour with its nearest. A tie goes to the first."""

    def merits(rows: Indices, among: Indices, scores: Indices) -> list[tuple[Indices, Indices]]:
        pairs = Pairs(rows, among).both_ways()
        ranks = np.tile(scores, 2) << 32 | _LAST_ROW - pairs.targets
        return [(pairs.queries[is_allowed], ranks[is_allowed]) for is_allowed in (rule(pairs) for rule in rules)]

    best = np.full((len(rules), len(sequences)), -1)
    for block in over_all_pairs(sequences, None, exact_scores, merits, allocation):
        for of_rule, (rows, ranks) in zip(best, block, strict=True):
            np.maximum.at(of_rule, rows, ranks)
    return [Pairs(np.flatnonzero(ranks >= 0), _LAST_ROW - (ranks[ranks >= 0] & _LAST_ROW)) for ranks in best]
