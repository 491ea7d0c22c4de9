"""The decoder's inner loops, compiled. Arrays have a row for each residue and a column for each state.

A jump has one rate whichever families it joins, so running sums give each step in time linear in the number of
families. The result is exact, with no beam.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.leakage.domains.transitions import MIDDLE, NONE, START, STOP, Chain

# Rows are rescaled at every residue, and with this floor no state that matters can underflow.
EMISSION_FLOOR = 1e-40

Function = TypeVar("Function", bound=Callable[..., object])


def _compiled(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True)(function))


@_compiled
def _add_from_other_families(before: Floats, source: int, after: Floats, target: int, rate: float) -> None:
    # The sums run from the left and from the right, since the total less the family's own would cancel to noise.
    last, left, right = len(before) - 4, 0.0, 0.0
    for base in range(0, last + 1, 3):
        after[base + target] += rate * left
        after[last - base + target] += rate * right
        left += before[base + source]
        right += before[last - base + source]


@_compiled
def forward(emissions: Floats, chain: Chain) -> tuple[Floats, float]:
    """Return each state's probability given the residues so far, and the natural log of the sum over all paths."""
    table = np.zeros_like(emissions)
    before = np.zeros(emissions.shape[1])
    log_total = 0.0
    before[NONE] = 1
    for residue in range(len(emissions)):
        now = table[residue]
        for edge in range(len(chain.sources)):
            now[chain.targets[edge]] += before[chain.sources[edge]] * chain.probabilities[edge]
        now[START::3] += before[NONE] * chain.enter + before[STOP::3].sum() * chain.follow
        _add_from_other_families(before, MIDDLE, now, START, chain.nest)
        _add_from_other_families(before, STOP, now, MIDDLE, chain.resume)
        total = 0.0
        for state in range(len(now)):
            now[state] *= max(emissions[residue, state], EMISSION_FLOOR)
            total += now[state]
        now /= total
        before, log_total = now, log_total + np.log(total)
    return table, log_total


@_compiled
def posteriors(emissions: Floats, chain: Chain) -> Floats:
    """Return each state's probability given all the residues."""
    table, _ = forward(emissions, chain)
    now = np.ones(emissions.shape[1])
    after = np.empty(emissions.shape[1])
    for residue in range(len(emissions) - 2, -1, -1):
        for state in range(len(now)):
            after[state], now[state] = now[state] * max(emissions[residue + 1, state], EMISSION_FLOOR), 0
        for edge in range(len(chain.sources)):
            now[chain.sources[edge]] += after[chain.targets[edge]] * chain.probabilities[edge]
        starts = after[START::3].sum()
        now[NONE] += starts * chain.enter
        now[STOP::3] += starts * chain.follow
        _add_from_other_families(after, START, now, MIDDLE, chain.nest)
        _add_from_other_families(after, MIDDLE, now, STOP, chain.resume)
        now /= now.sum()
        row = table[residue]
        row *= now
        row /= row.sum()
    return table


@_compiled
def _two_best(scores: Floats, kind: int) -> tuple[int, int]:
    """Find the two best states of one kind. With one family, the second is -1."""
    best, second = kind, -1
    for state in range(kind + 3, len(scores), 3):
        if scores[state] > scores[best]:
            best, second = state, best
        elif second < 0 or scores[state] > scores[second]:
            second = state
    return best, second


@_compiled
def _better(scores: Floats, state: int, other: int) -> int:
    return other if other >= 0 and scores[other] > scores[state] else state


@_compiled
def most_accurate_path(table: Floats) -> Indices:
    """Find the permitted path with the greatest sum of posterior probabilities."""
    length, states = table.shape
    came_from = np.zeros((length, states), np.int32)
    scores, following = np.full(states, -np.inf), np.empty(states)
    scores[NONE] = 0
    for residue in range(length):
        (stop, second_stop), (middle, second_middle) = _two_best(scores, STOP), _two_best(scores, MIDDLE)
        previous = came_from[residue]
        previous[NONE] = outside = _better(scores, NONE, stop)
        for base in range(0, states - 1, 3):
            own = _better(scores, base + MIDDLE, base + START)
            previous[base + START] = _better(scores, outside, second_middle if middle == base + MIDDLE else middle)
            previous[base + MIDDLE] = _better(scores, own, second_stop if stop == base + STOP else stop)
            previous[base + STOP] = base + MIDDLE
        for state in range(states):
            following[state] = scores[previous[state]] + table[residue, state]
        scores, following = following, scores
    path, state = np.empty(length, np.int64), int(np.argmax(scores))
    for residue in range(length - 1, -1, -1):
        path[residue], state = state, came_from[residue, state]
    return path
