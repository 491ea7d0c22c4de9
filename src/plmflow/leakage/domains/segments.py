"""From a path of states to domains, with the pieces of an interrupted domain joined again."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from plmflow.core.arrow import Indices
from plmflow.leakage.domains.states import NONE, START, STOP


@dataclass(frozen=True)
class Segment:
    family: int
    start: int
    stop: int
    has_start: bool
    has_stop: bool
    own_residues: int
    """Its span, less its inserts."""

    @property
    def has_inserts(self) -> bool:
        return self.own_residues < self.stop - self.start + 1

    @property
    def status(self) -> str:
        return ("no_ends", "no_start", "no_stop", "full")[2 * self.has_start + self.has_stop]


def segments_of(path: Indices, families: Indices) -> list[Segment]:
    """`families` gives the family of each three states of the path."""
    runs, joined = _runs(path, families), list[Segment]()
    # Of each family, the place in `joined` of a piece that lacks its stop.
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
