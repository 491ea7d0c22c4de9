"""Which true domains a protein's calls find under each of PSALM's six rules, and a paired bootstrap of that."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.rng import random_fractions, random_words
from plmflow.leakage.domains.transitions import Domain, Family

OVERLAPS = ("single", "double", "double_star")
IDENTITIES = ("family", "clan")
RULES = [f"{overlap}.{identity}" for overlap, identity in product(OVERLAPS, IDENTITIES)]
HEADLINE = "single.family"


def count_found(truth: Sequence[Domain], calls: Sequence[Domain], families: Sequence[Family]) -> dict[str, int]:
    """Count the true domains that the calls find, under each rule. One call may find several."""
    found: dict[str, set[int]] = {rule: set() for rule in RULES}
    for call in calls:
        clan = families[call.family].clan
        for overlap, places in zip(OVERLAPS, _overlapped(truth, call), strict=True):
            for place in places:
                if truth[place].family == call.family:
                    found[f"{overlap}.family"].add(place)
                if truth[place].family == call.family or (clan and clan == families[truth[place].family].clan):
                    found[f"{overlap}.clan"].add(place)
    return {rule: len(places) for rule, places in found.items()}


def _overlapped(truth: Sequence[Domain], call: Domain) -> tuple[list[int], list[int], list[int]]:
    single = [place for place, true in enumerate(truth) if _holds_midpoint(true, call) or _holds_midpoint(call, true)]
    double = [place for place in single if _holds_midpoint(truth[place], call) and _holds_midpoint(call, truth[place])]
    if double or len(single) < 2:
        return single, double, double

    def merit(place: int) -> tuple[int, int, int]:
        true = truth[place]
        return min(true.stop, call.stop) - max(true.start, call.start), true.length, -true.start

    # A call that fuses several domains counts for its best.
    return single, double, [max(single, key=merit)]


def _holds_midpoint(holder: Domain, other: Domain) -> bool:
    return holder.start <= (other.start + other.stop) // 2 <= holder.stop


REPLICATES = 5000


class Difference(NamedTuple):
    interval: list[float]
    p_value: float
    stars: str


def resample(domains: Indices, found: Indices, key: int, replicates: int = REPLICATES) -> Floats:
    """Bootstrap each model's sensitivity. `found` has a row for each model, and every protein has a domain."""
    counts = np.vstack([domains, found]).astype(np.float64)
    proteins = np.arange(len(domains))
    sums = np.empty((len(counts), replicates))
    for replicate, own_key in enumerate(random_words(key, np.arange(replicates))):
        drawn = (random_fractions(own_key, proteins) * len(proteins)).astype(np.int64)
        sums[:, replicate] = counts @ np.bincount(drawn, minlength=len(proteins))
    return sums[1:] / sums[:1]


def interval(replicates: Floats) -> list[float]:
    """Return the range of the central 95% of the values."""
    return [float(end) for end in np.quantile(replicates, [0.025, 0.975])]


def compare(a: Floats, b: Floats) -> Difference:
    """Estimate b less a. The p-value is twice the smaller tail, and ties and the sample itself count in both."""
    differences = b - a
    tail = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    p_value = min(1.0, 2 * (int(tail) + 1) / (len(differences) + 1))
    return Difference(interval(differences), p_value, "*" * sum(p_value < level for level in (0.05, 0.01, 0.001)))
