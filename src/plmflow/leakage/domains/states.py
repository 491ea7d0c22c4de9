"""Families, domains, and the classes of residues: none, then a start, a middle and a stop for each family."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = 0
START, MIDDLE, STOP = 1, 2, 3
# A residue that the loss leaves out.
IGNORED = -100


@dataclass(frozen=True)
class Family:
    accession: str
    """Without its version."""
    name: str
    clan: str
    """Empty for a family in no clan."""
    length: int
    """Of its profile."""


class Domain(NamedTuple):
    """Residues count from 1, and both ends are included."""

    family: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start + 1


def class_count(families: int) -> int:
    return 3 * families + 1


def classes_of(families: NDArray[np.int64]) -> NDArray[np.int64]:
    """None, and these families' three each."""
    return np.append(NONE, 3 * families[:, None] + [START, MIDDLE, STOP])


def paint(length: int, domains: Iterable[Domain]) -> NDArray[np.int32]:
    """Each residue's class. Later domains overwrite earlier ones, so an insert interrupts its host."""
    classes = np.full(length, NONE, np.int32)
    for family, start, stop in sorted(domains, key=lambda domain: (domain.start, -domain.stop, domain.family)):
        classes[start - 1 : stop] = 3 * family + MIDDLE
        classes[start - 1], classes[stop - 1] = 3 * family + START, 3 * family + STOP
    return classes
