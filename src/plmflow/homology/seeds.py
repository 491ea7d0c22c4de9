"""Guessing a sequence's homologs from the short words that they share. A guess decides nothing until it is aligned."""

import math

import numpy as np
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices, offsets_of, unpack_strings
from plmflow.core.iterables import map_in_order
from plmflow.homology.searcher import Pairs

# Residues that often replace one another count as one letter, in the classes of Murphy, Wallqvist and Levy (2000).
_CLASSES = ("LVIM", "C", "A", "G", "ST", "P", "FYW", "EDNQ", "KR", "H")
_CLASS_OF = np.array([sum(n * (chr(byte) in of) for n, of in enumerate(_CLASSES)) for byte in range(256)], np.int32)
# A word is read at the first few of these places. With gaps between them, neighbouring words seldom match together.
_PLACES = (0, 1, 3, 6, 7, 11, 13, 16)
# Two residues fall in one class by chance about once in this many times.
_CHANCE = 6.3
# Words are made long enough to be found about so many times by chance. A commoner word is followed only so far.
_CHANCE_HITS, _MOST_HITS = 20, 64
# Words count together if they lie within one band of diagonals.
_BAND, _GUESSES, _FEWEST_WORDS = 8, 2, 3
_RESIDUES_AT_ONCE = 20_000


class SeedIndex:
    """The words of some targets. A query's guesses depend on those targets alone, and not on the other queries."""

    def __init__(self, targets: pa.Array) -> None:
        _, offsets = unpack_strings(targets)
        weight = math.ceil(math.log(max(1, offsets[-1] / _CHANCE_HITS), _CHANCE))
        self._places = _PLACES[: max(4, weight)]
        words, owners, positions = self._words(targets)
        order = np.argsort(words, kind="stable")
        self._owners, self._positions = owners[order], positions[order]
        self._firsts = offsets_of(np.bincount(words, minlength=len(_CLASSES) ** len(self._places)))

    def guesses(self, queries: pa.Array, allocation: Allocation) -> Pairs:
        """Pair each query with the few targets that share the most words with it along one diagonal."""
        starts = np.unique(unpack_strings(queries)[1][:-1] // _RESIDUES_AT_ONCE, return_index=True)[1].tolist()

        def guess(span: tuple[int, int]) -> Indices:
            return self._guess(queries[span[0] : span[1]]) + (span[0] << 32)

        found = map_in_order(guess, zip(starts, [*starts[1:], len(queries)], strict=False), allocation.threads)
        return Pairs(*np.divmod(np.concatenate([np.empty(0, np.int64), *found]), 1 << 32))

    def _guess(self, queries: pa.Array) -> Indices:
        words, owners, positions = self._words(queries)
        counts = np.minimum(self._firsts[words + 1] - self._firsts[words], _MOST_HITS)
        hits = np.repeat(self._firsts[words] - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())
        bands = (np.repeat(positions, counts) - self._positions[hits]) // _BAND & 0xFFFF
        cells = np.repeat(owners.astype(np.int64) << 48, counts) | self._owners[hits].astype(np.int64) << 16 | bands
        cells, votes = np.unique(cells, return_counts=True)
        pairs, votes = cells[votes >= _FEWEST_WORDS] >> 16, votes[votes >= _FEWEST_WORDS]
        pairs = pairs[np.lexsort((-votes, pairs >> 32))]
        pairs = pairs[np.sort(np.unique(pairs, return_index=True)[1])]
        best: Indices = pairs[np.arange(len(pairs)) - np.searchsorted(pairs >> 32, pairs >> 32) < _GUESSES]
        return best

    def _words(self, sequences: pa.Array) -> tuple[np.typing.NDArray[np.int32], ...]:
        """Return every word, the row of its sequence, and its position there."""
        letters, offsets = unpack_strings(sequences)
        classes, lengths = _CLASS_OF[letters], np.diff(offsets)
        owners = np.repeat(np.arange(len(sequences), dtype=np.int32), lengths)
        positions = np.arange(len(letters)) - offsets[owners]
        starts = np.flatnonzero(positions + self._places[-1] < lengths[owners])
        words = np.zeros(len(starts), np.int32)
        for place in self._places:
            words = words * len(_CLASSES) + classes[starts + place]
        return words, owners[starts], positions[starts].astype(np.int32)
