"""Going through every pair of two sets of sequences, in blocks that keep the kernel's lanes full."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scoring_matrices.lib import ScoringMatrix

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices, unpack_strings
from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.homology.kernel import VECTOR_BYTES, Coded

MATRIX = ScoringMatrix.from_name("BLOSUM62")
BLOSUM62 = np.array(MATRIX).astype(np.int64)
# A gap costs 11 + 1 a residue, so its first residue costs 12.
GAPS = 12, 1
# The matrix has no row for these, so each is scored as the letter that is nearest to it.
RARE_RESIDUES = str.maketrans("UOJ", "CKX")

_CODES = np.array([MATRIX.alphabet.find(chr(byte).translate(RARE_RESIDUES)) for byte in range(256)])
_CODES = np.where(_CODES < 0, MATRIX.alphabet.index("X"), _CODES).astype(np.uint8)
_ROWS_AT_ONCE = 2048

Outcome = TypeVar("Outcome")
Measure = TypeVar("Measure", bound=np.generic)


def coded(sequences: pa.Array) -> Coded:
    letters, offsets = unpack_strings(sequences)
    return Coded(_CODES[letters], offsets[:-1].copy(), offsets[1:].copy())


def over_all_pairs(
    queries: pa.Array,
    targets: pa.Array | None,
    measure: Callable[[Coded, Coded], NDArray[Measure]],
    reduce: Callable[[Indices, Indices, NDArray[Measure]], Outcome],
    allocation: Allocation,
) -> Iterator[Outcome]:
    """Measure every pair once, and yield what `reduce` makes of each block's queries, targets and measures.

    `measure` is given either side first. Without targets, the pairs are those among the queries, with the lower first.
    """
    sides = [coded(queries), *([] if targets is None else [coded(targets)])]

    def work(block: tuple[int, Indices, Indices]) -> tuple[int, Outcome]:
        side, rows, lanes = block
        measures = measure(sides[side - 1][rows], sides[side][lanes]).ravel()
        first, second = np.repeat(rows, len(lanes)), np.tile(lanes, len(rows))
        if targets is None:
            is_new = np.repeat(~np.isin(rows, lanes), len(lanes)) | (first < second)
            first, second = np.minimum(first, second)[is_new], np.maximum(first, second)[is_new]
            return len(first), reduce(first, second, measures[is_new])
        return len(first), reduce(first, second, measures) if side else reduce(second, first, measures)

    pairs = len(queries) * (len(queries) - 1) // 2 if targets is None else len(queries) * len(targets)
    progress, done = Progress("aligning", pairs), 0
    for count, outcome in map_in_order(work, _blocks([side.lengths for side in sides]), allocation.threads):
        progress.update(done := done + count)
        yield outcome


def _blocks(lengths: list[Indices]) -> Iterator[tuple[int, Indices, Indices]]:
    """Yield the side whose sequences fill the lanes, the other side's rows, and the lanes' rows.

    Every lane runs for as long as the longest, so sequences go in groups of like length. The longest proteins are the
    least alike in length, so of two groups it is the shorter that takes the lanes.
    """
    orders = [np.argsort(-of_side, kind="stable") for of_side in lengths]
    longest = [of_side[order[::VECTOR_BYTES]] for of_side, order in zip(lengths, orders, strict=True)]
    for side, order in enumerate(orders):
        for group, length in enumerate(longest[side]):
            # A tie between the two sides goes to the targets.
            longer = group + 1 if len(orders) == 1 else np.count_nonzero(longest[side - 1] + side > length)
            rows, lanes = orders[side - 1][: longer * VECTOR_BYTES], order[group * VECTOR_BYTES :][:VECTOR_BYTES]
            for first in range(0, len(rows), _ROWS_AT_ONCE):
                yield side, rows[first : first + _ROWS_AT_ONCE], lanes
