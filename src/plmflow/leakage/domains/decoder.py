"""PSALM's structured decoder: from per-residue probabilities to scored domain calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.documents import Document
from plmflow.leakage.domains import lattice
from plmflow.leakage.domains.segments import Segment, segments_of
from plmflow.leakage.domains.states import NONE, START, STOP, Domain, Family
from plmflow.leakage.domains.transitions import Transitions

# Bounds the decoder's memory. Only a head that is nearly untrained names so many in one protein.
MOST_FAMILIES = 512

_FUSED_RATIO = 1.5


@dataclass(frozen=True)
class Call:
    domain: Domain
    score: float
    """In bits, against the same residues being no domain."""
    length_ratio: float
    """Its own residues over its family's expected length."""
    status: str

    def describe(self, families: Sequence[Family]) -> Document:
        family, start, stop = self.domain
        return {"family": families[family].accession, "start": start, "stop": stop, "score": round(self.score, 1)}


def candidate_families(best_classes: Indices) -> Indices:
    """Those that own the likeliest class of some residue, in rising order."""
    families, counts = np.unique((best_classes[best_classes != NONE] - 1) // 3, return_counts=True)
    return np.sort(families[np.argsort(-counts, kind="stable")[:MOST_FAMILIES]])


def decode(emissions: Floats, families: Indices, transitions: Transitions) -> list[Call]:
    """`emissions` has each residue's probabilities over `classes_of(families)`, adding up to 1."""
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
    """A copy of those of none and of one family."""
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
