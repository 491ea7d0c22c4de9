"""Did the assays whose protein has just gained close relatives improve more than the rest?"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, variance
from typing import NamedTuple

from scipy.special import stdtrit

from plmflow.core.documents import Document

# Either group needs this many. With fewer, the interval would rest mostly on the changes being normal.
MIN_PROTEINS = 5


class Change(NamedTuple):
    """The change in an assay's score from one year's checkpoint to the next."""

    protein: str
    change: float
    has_gained: bool


def has_gained(before: int, after: int, growth: float) -> bool:
    """Tell whether it gained relatives. The first counts, but one more beside thousands would count every year."""
    return after > before and after >= growth * before


def compare_changes(changes: Iterable[Change]) -> Document:
    """Give the difference with Welch's 95% interval. A protein counts once, since its assays move together."""
    groups: dict[bool, dict[str, list[float]]] = {True: defaultdict(list), False: defaultdict(list)}
    for change in changes:
        groups[change.has_gained][change.protein].append(change.change)
    gained, rest = ([fmean(assays) for assays in groups[side].values()] for side in (True, False))
    sizes = {
        name: {
            "proteins": len(means),
            "assays": sum(map(len, groups[side].values())),
            "mean_change": fmean(means) if means else None,
        }
        for name, side, means in (("gained", True, gained), ("rest", False, rest))
    }
    if min(len(gained), len(rest)) < MIN_PROTEINS:
        conclusion = (
            f"Too few to tell: {len(gained)} of the proteins gained close relatives and {len(rest)} did not, "
            f"and each group needs {MIN_PROTEINS}."
        )
        return {"verdict": "too_few", "conclusion": conclusion, "difference": None, "interval": None, **sizes}
    difference = fmean(gained) - fmean(rest)
    margin = _margin(gained, rest)
    low, high = difference - margin, difference + margin
    verdict, words = (
        ("jump", "more than") if low > 0 else ("drop", "less than") if high < 0 else ("none", "no differently from")
    )
    conclusion = (
        f"As far as these assays can tell, the {len(gained)} proteins that gained close relatives improved {words} "
        f"the other {len(rest)}: {difference:+.3f} in Spearman's correlation (95% interval {low:+.3f} to {high:+.3f})."
    )
    return {"verdict": verdict, "conclusion": conclusion, "difference": difference, "interval": [low, high], **sizes}


def _margin(*groups: Sequence[float]) -> float:
    parts = [variance(group) / len(group) for group in groups]
    if not (total := sum(parts)):
        return 0.0
    freedom = 1 / sum((part / total) ** 2 / (len(group) - 1) for part, group in zip(parts, groups, strict=True))
    return float(stdtrit(freedom, 0.975)) * math.sqrt(total)
