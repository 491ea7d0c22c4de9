"""Dealing whole groups out to sets, so that every set gets its share of the rows and of each kind of row.

The measure of imbalance is Pearson's chi-square, over the sets' sizes and their counts of each kind.
"""

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.rng import permutation

# Only so many groups are considered for an exchange: the largest, and others that are spread over all sizes.
_EXCHANGED = 200
_MOST_EXCHANGES = 500


def deal(counts: Indices, shares: Floats, key: int) -> Indices:
    """Return each group's set. `counts` has a row for each group, and a column for each kind of row."""
    sizes = counts.sum(axis=1)
    counts, shuffled = np.column_stack([sizes, counts[:, counts.any(axis=0)]]), permutation(key, len(counts))
    order = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    weights = 1 / np.outer(shares, counts.sum(axis=0))
    sets, loads = np.empty(len(counts), np.int64), np.zeros_like(weights)
    for group in order:
        sets[group] = (weights * counts[group] * (2 * loads + counts[group])).sum(axis=1).argmin()
        loads[sets[group]] += counts[group]
    movable = np.union1d(order[:_EXCHANGED], order[:: max(1, len(order) // _EXCHANGED)])
    sets[movable] = _exchanged(counts[movable], sets[movable], loads, weights)
    # A small set is better too large than empty.
    for empty in np.setdiff1d(np.arange(len(shares)), sets):
        spare = np.flatnonzero(np.bincount(sets)[sets[order]] > 1)
        sets[order[spare[-1:]]] = empty
    return sets


def _exchanged(counts: Indices, sets: Indices, loads: Floats, weights: Floats) -> Indices:
    """Exchange two groups for as long as that helps. An empty group in each set lets one move alone."""
    counts = np.vstack([counts, np.zeros_like(loads)])
    sets = np.append(sets, np.arange(len(loads)))
    for _ in range(_MOST_EXCHANGES):
        # This is the change in the first group's set, if the second takes its place.
        own, left = weights[sets], loads[sets] - counts
        change = 2 * (own * left) @ counts.T + own @ (counts**2).T
        change -= change.diagonal().copy()[:, None]
        change = np.where(sets[:, None] == sets, 0, np.round(change + change.T, 9))
        first, second = np.unravel_index(change.argmin(), change.shape)
        if change[first, second] >= 0:
            break
        loads[sets[first]] += counts[second] - counts[first]
        loads[sets[second]] += counts[first] - counts[second]
        sets[first], sets[second] = sets[second], sets[first]
        sets[-len(loads) :] = np.arange(len(loads))
    return sets[: -len(loads)]
