"""Which true domains a protein's calls find under each of PSALM's six rules, and a paired bootstrap of that."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.bootstrap import draws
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


def resample(domains: Indices, found: Indices, key: int, replicates: int = REPLICATES) -> Floats:
    """Bootstrap each model's sensitivity. `found` has a row for each model, and every protein has a domain."""
    counts = np.vstack([domains, found]).astype(np.float64)
    sums: Floats = np.transpose([counts @ drawn for drawn in draws(key, len(domains), replicates)])
    return sums[1:] / sums[:1]
