"""PSALM's training examples. Only shuffled residues teach "none", since real ones may hold unknown domains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmflow.core.arrow import Bytes, Indices
from plmflow.core.rng import permutation, random_fractions, random_words
from plmflow.leakage.config import HeadConfig
from plmflow.leakage.domains.states import IGNORED, NONE, Domain, paint

WINDOW = 4096
SHORTEST_DOMAIN = 6


class Example(NamedTuple):
    residues: Bytes
    classes: NDArray[np.int32]
    has_start: bool
    """Whether it gets the start token, as a protein's true beginning does."""
    has_end: bool


@dataclass(frozen=True)
class Chances:
    of_negative: float
    """For each protein or window."""
    of_slice: NDArray[np.float64]
    """For a domain of each family."""

    @classmethod
    def to_reach(cls, shares: HeadConfig, windows: int, family_counts: Indices) -> "Chances":
        """A family's domains are sliced less often the commoner it is."""
        total = windows / (1 - shares.slices - shares.negatives)
        rarity = 1 - family_counts / family_counts.sum()
        sliceable = float(family_counts @ rarity)
        scale = min(1.0, shares.slices * total / sliceable) if sliceable else 0.0
        return cls(shares.negatives * total / windows, scale * rarity)


def teachable(domains: Sequence[Domain]) -> list[Domain]:
    return [domain for domain in domains if domain.length >= SHORTEST_DOMAIN]


def windows_of(length: int, domains: Sequence[Domain], window: int = WINDOW) -> list[slice]:
    """Stretches that between them hold every domain whole, unless it is itself longer than a window."""
    groups: list[tuple[int, int]] = []
    for _, start, stop in sorted(domains, key=lambda domain: domain.start):
        if groups and stop - groups[-1][0] <= window:
            groups[-1] = groups[-1][0], max(groups[-1][1], stop)
        else:
            groups.append((start - 1, stop))
    firsts = {max(0, min(length - window, (first + last - window) // 2)) for first, last in groups}
    return [slice(first, min(length, first + window)) for first in sorted(firsts)]


def augment(sequence: str, domains: Sequence[Domain], key: int, chances: Chances) -> Iterator[Example]:
    """One protein's examples, as a pure function of its key."""
    residues = np.frombuffer(sequence.encode(), np.uint8)
    classes = paint(len(sequence), domains)
    for number, window in enumerate(windows_of(len(sequence), domains), start=1):
        choice_key, outside_key, negative_key = random_words(random_words(key, number), np.arange(3)).tolist()
        shuffles, spawns, keeps_start, keeps_end = random_fractions(choice_key, np.arange(4)).tolist()
        part = residues[window]
        own = classes[window]
        ends = (window.start == 0, window.stop == len(sequence))
        if shuffles < 0.5:
            yield Example(_shuffle_gaps(part, own == NONE, outside_key), own, *ends)
        else:
            yield Example(part, np.where(own == NONE, IGNORED, own), *ends)
        if spawns < chances.of_negative:
            shuffled = part[permutation(negative_key, len(part))]
            yield Example(shuffled, np.full_like(own, NONE), keeps_start < 0.5, keeps_end < 0.5)
    draws = random_fractions(random_words(key, 0), np.arange(len(domains)))
    for domain, draw in zip(domains, draws, strict=True):
        if draw < chances.of_slice[domain.family] and domain.length <= WINDOW:
            inside = [other for other in domains if domain.start <= other.start and other.stop <= domain.stop]
            span = slice(domain.start - 1, domain.stop)
            yield Example(residues[span], paint(domain.stop, inside)[span], True, True)


def _shuffle_gaps(residues: Bytes, is_outside: NDArray[np.bool_], key: int) -> Bytes:
    """Each stretch between domains on its own."""
    stretches = np.cumsum(np.append(False, is_outside[1:] != is_outside[:-1]))
    return residues[np.lexsort((random_fractions(key, np.arange(len(residues))) * is_outside, stretches))]
