"""PSALM's structured decoder: from per-residue probabilities to scored domains, with interrupted ones joined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.documents import Document
from plmflow.leakage.domains import lattice
from plmflow.leakage.domains.transitions import NONE, START, STOP, Domain, Family, Transitions


@dataclass(frozen=True)
class Segment:
    family: int
    start: int
    stop: int
    has_start: bool
    has_stop: bool
    own_residues: int
    """The number of residues in its span, less those of its inserts."""

    @property
    def has_inserts(self) -> bool:
        return self.own_residues < self.stop - self.start + 1

    @property
    def status(self) -> str:
        return ("no_ends", "no_start", "no_stop", "full")[2 * self.has_start + self.has_stop]


def segments_of(path: Indices, families: Indices) -> list[Segment]:
    """Cut a path into segments. `families` gives the family of each three states."""
    runs, joined = _runs(path, families), list[Segment]()
    # For each family, this holds the index in `joined` of a piece that lacks its stop.
    unfinished: dict[int, int] = {}
    for number, run in enumerate(runs):
        if number and runs[number - 1].stop + 1 < run.start:
            unfinished.clear()
        place = unfinished.pop(run.family, None)
        if place is None or run.has_start:
            place = len(joined)
            joined.append(run)
        else:
            own_residues = joined[place].own_residues + run.own_residues
            joined[place] = replace(joined[place], stop=run.stop, has_stop=run.has_stop, own_residues=own_residues)
        if not run.has_stop:
            unfinished[run.family] = place
    return joined


def _runs(path: Indices, families: Indices) -> list[Segment]:
    owners, kinds = np.divmod(path - 1, 3)
    kinds += 1
    is_first = (owners[1:] != owners[:-1]) | (kinds[1:] == START)
    cuts = [0, *(np.flatnonzero(is_first) + 1).tolist(), len(path)]
    return [
        Segment(
            int(families[owners[first]]),
            first + 1,
            end,
            bool(kinds[first] == START),
            bool(kinds[end - 1] == STOP),
            end - first,
        )
        for first, end in pairwise(cuts)
        if path[first] != NONE
    ]


# This bounds the decoder's memory. Only a head that is nearly untrained names so many families in one protein.
MOST_FAMILIES = 512

_FUSED_RATIO = 1.5


@dataclass(frozen=True)
class Call:
    domain: Domain
    score: float
    """Its score in bits, against the same residues being no domain."""
    length_ratio: float
    """The number of its own residues, over its family's expected length."""
    status: str

    def describe(self, families: Sequence[Family]) -> Document:
        family, start, stop = self.domain
        return {"family": families[family].accession, "start": start, "stop": stop, "score": round(self.score, 1)}


def candidate_families(best_classes: Indices) -> Indices:
    """List, in rising order, the families that own the likeliest class of some residue."""
    families, counts = np.unique((best_classes[best_classes != NONE] - 1) // 3, return_counts=True)
    return np.sort(families[np.argsort(-counts, kind="stable")[:MOST_FAMILIES]])


def decode(emissions: Floats, families: Indices, transitions: Transitions) -> list[Call]:
    """Call a protein's domains. `emissions` has each residue's probabilities over `classes_of(families)`."""
    if not len(families):
        return []
    segments = _segments(emissions, families, transitions)
    for family in sorted({segment.family for segment in segments}):
        segments = _split_repeats(segments, family, _columns(emissions, families, family), transitions)
    return [
        Call(
            Domain(segment.family, segment.start, segment.stop),
            _bits(
                _columns(emissions[segment.start - 1 : segment.stop], families, segment.family), segment, transitions
            ),
            segment.own_residues / transitions.expected_length(segment.family),
            segment.status,
        )
        for segment in sorted(segments, key=lambda segment: segment.start)
    ]


def _segments(emissions: Floats, families: Indices, transitions: Transitions) -> list[Segment]:
    table = lattice.posteriors(emissions, transitions.among(families, len(emissions)))
    return segments_of(lattice.most_accurate_path(table), families)


def _columns(emissions: Floats, families: Indices, family: int) -> Floats:
    """Copy the probabilities of no domain and of one family's classes."""
    base = 3 * int(np.searchsorted(families, family))
    return emissions.take([NONE, *range(base + START, base + STOP + 1)], axis=1)


def _split_repeats(segments: list[Segment], family: int, emissions: Floats, transitions: Transitions) -> list[Segment]:
    """Decode a family's overlong calls again, with that family alone and the other calls' residues as none."""
    longest = _FUSED_RATIO * transitions.expected_length(family)
    hosts = [s for s in segments if s.has_inserts]
    retained = [
        segment
        for segment in segments
        if segment.family != family
        or segment.own_residues < longest
        or any(host.start <= segment.start and segment.stop <= host.stop for host in hosts)
    ]
    if len(retained) == len(segments):
        return segments
    for segment in retained:
        emissions[segment.start - 1 : segment.stop] = 0
    emissions[:, NONE] = 1 - emissions[:, START:].sum(axis=1)
    found = _segments(emissions, np.array([family]), transitions)
    return retained + found if found else segments


def _bits(emissions: Floats, segment: Segment, transitions: Transitions) -> float:
    emissions = np.maximum(emissions, lattice.EMISSION_FLOOR)
    emissions /= emissions.sum(axis=1, keepdims=True)
    chain = transitions.among(np.array([segment.family]), len(emissions))
    _, log_total = lattice.forward(emissions, chain)
    log_all_none = np.log(emissions[:, NONE]).sum() + len(emissions) * math.log1p(-chain.enter)
    return float(log_total - log_all_none) / math.log(2)
