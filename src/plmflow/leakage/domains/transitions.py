"""The decoder's states, and the probabilities of passing from one to another.

A residue's class is none, or the start, middle or stop of a family. How likely each class is to follow another is
counted in train, with PSALM's floors for what was never seen.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from plmflow.core.arrow import Floats, Indices, offsets_of, read_stored
from plmflow.core.atomic import storing

NONE = 0
START, MIDDLE, STOP = 1, 2, 3
# This class marks a residue that the loss leaves out.
IGNORED = -100


@dataclass(frozen=True)
class Family:
    accession: str
    """Its accession, without the version."""
    name: str
    clan: str
    """Its clan, which is empty for a family that is in none."""
    length: int
    """The length of its profile."""


class Domain(NamedTuple):
    """A domain of a protein. Residues count from 1, and both ends are included."""

    family: int
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start + 1


def class_count(families: int) -> int:
    return 3 * families + 1


def classes_of(families: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the class for no domain, and these families' three classes each."""
    return np.append(NONE, 3 * families[:, None] + [START, MIDDLE, STOP])


def paint(length: int, domains: Iterable[Domain]) -> NDArray[np.int32]:
    """Return each residue's class. Later domains overwrite earlier ones, so an insert interrupts its host."""
    classes = np.full(length, NONE, np.int32)
    for family, start, stop in sorted(domains, key=lambda domain: (domain.start, -domain.stop, domain.family)):
        classes[start - 1 : stop] = 3 * family + MIDDLE
        classes[start - 1], classes[stop - 1] = 3 * family + START, 3 * family + STOP
    return classes


TRANSITIONS = "transitions.parquet"

# Each is shared out over all pairs of families.
_NEST_FLOOR, _RESUME_FLOOR, _FOLLOW_FLOOR = 3.4e-5, 4.817e-3, 5.540e-3


class Chain(NamedTuple):
    """The transitions among no domain and a few families, as listed edges plus a rate for each kind of jump."""

    sources: Indices
    targets: Indices
    probabilities: Floats
    enter: float
    """The rate from no domain to each start."""
    nest: float
    """The rate from a middle to each other family's start."""
    follow: float
    """The rate from a stop to each start."""
    resume: float
    """The rate from a stop to each other family's middle."""


def count_steps(classes: NDArray[np.int32]) -> dict[tuple[int, int], int]:
    codes, counts = np.unique(classes[:-1].astype(np.int64) << 32 | classes[1:], return_counts=True)
    return {divmod(code, 1 << 32): count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}


@dataclass(frozen=True)
class Transitions:
    """The transitions that were seen in the labels, sorted by source. Every middle and every stop has some."""

    sources: Indices
    targets: Indices
    probabilities: Floats

    @classmethod
    def estimate(cls, steps: Mapping[tuple[int, int], int], families: Sequence[Family]) -> "Transitions":
        counts = Counter({step: count for step, count in steps.items() if _is_counted(*step)})
        # Each family gets one more domain of its profile's length, so that one with none in train has edges too.
        for number, family in enumerate(families):
            middle, stop = 3 * number + MIDDLE, 3 * number + STOP
            counts.update({(middle, middle): max(1, family.length - 3), (middle, stop): 1, (stop, NONE): 1})
        edges = sorted(counts)
        (sources, targets), seen = np.array(edges).T, np.array([counts[edge] for edge in edges], np.float64)
        return cls(sources.copy(), targets.copy(), seen / np.bincount(sources, seen)[sources])

    @classmethod
    def load(cls, folder: Path) -> "Transitions":
        return cls(*(column.to_numpy().copy() for column in read_stored(folder / TRANSITIONS).columns))

    def save(self, folder: Path) -> None:
        columns = {"source": self.sources, "target": self.targets, "probability": self.probabilities}
        with storing(folder / TRANSITIONS) as draft:
            pq.write_table(pa.table(columns), draft)

    def expected_length(self, family: int) -> float:
        edges = self._edges_from(np.array([3 * family + MIDDLE]))
        stays, ends = (self.probabilities[edges][self.targets[edges] == 3 * family + kind] for kind in (MIDDLE, STOP))
        return float(2 + stays[0] / ends[0])

    def among(self, families: Indices, length: int) -> Chain:
        """Restrict the transitions to these families, given in rising order, for a protein of this length.

        What would go to any other family stays in the middle, or goes from the stop to none.
        """
        count, every = len(families), int(self.sources[-1]) // 3
        others = max(1, every - 1)
        classes = classes_of(families)
        length = max(2, length)
        nest = _NEST_FLOOR / every / others
        resume = _RESUME_FLOOR / every / others
        follow = _FOLLOW_FLOOR / every**2
        middle_total = 1 + nest * (every - 1)
        stop_total = 1 + resume * (every - 1) + follow * every
        nest = nest / middle_total
        resume = resume / stop_total
        follow = follow / stop_total

        edges = self._edges_from(classes)
        sources, targets = (np.searchsorted(classes, ends[edges]) for ends in (self.sources, self.targets))
        is_kept = classes.take(targets, mode="clip") == self.targets[edges]
        sources, targets = sources[is_kept], targets[is_kept]
        seen = self.probabilities[edges][is_kept] / np.where(sources % 3 == MIDDLE, middle_total, stop_total)
        starts, middles, stops = (3 * np.arange(count) + kind for kind in (START, MIDDLE, STOP))
        spare = 1 - np.bincount(sources, seen)
        spare_in_middles = spare[middles] - nest * (count - 1)
        spare_in_stops = spare[stops] - resume * (count - 1) - follow * count
        return Chain(
            np.concatenate([[NONE], starts, middles, stops, sources]),
            np.concatenate([[NONE], middles, middles, np.full(count, NONE), targets]),
            np.concatenate([[1 - 1 / length], np.ones(count), spare_in_middles, spare_in_stops, seen]),
            1 / (length * count),
            nest,
            follow,
            resume,
        )

    def _edges_from(self, classes: Indices) -> Indices:
        firsts, lasts = (np.searchsorted(self.sources, classes + step) for step in (0, 1))
        offsets = offsets_of(lasts - firsts)
        return np.arange(offsets[-1]) + np.repeat(firsts - offsets[:-1], lasts - firsts)


def _is_counted(source: int, target: int) -> bool:
    """Tell which steps count, since overlapping envelopes also paint steps that the decoder does not permit."""
    if source == NONE:
        return False
    (family, kind), (next_family, next_kind) = divmod(source - 1, 3), divmod(target - 1, 3)
    if kind + 1 == MIDDLE:
        return target != NONE and (next_family == family) == (next_kind + 1 != START)
    is_return = next_kind + 1 == MIDDLE and next_family != family
    return kind + 1 == STOP and (target == NONE or next_kind + 1 == START or is_return)
