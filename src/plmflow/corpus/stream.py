"""Drawing from a corpus. What fills slot n is a pure function of the seed, the corpus and n.

So a run can start at any step at once, has no loader state to save, and sees the same data on any
number of GPUs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import offsets_of
from plmflow.core.digest import Words
from plmflow.core.rng import key_of, permutation, random_words
from plmflow.corpus.manifest import BLOCK_ROWS, Corpus, WeightGroup

# Shares of a mixture are counted in this many parts.
_WHOLE = 10**9


class CorpusStream:
    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._key = key_of("stream", seed, corpus.digest)
        masses = [part.rows * part.weight for part in corpus.parts]
        self._quotas = _Quotas(masses, [key_of(self._key, "phase", part.weight) for part in corpus.parts])
        self._readers = [_PartReader(corpus, part, key_of(self._key, part.weight)) for part in corpus.parts]

    def draw(self, first_slot: int, count: int) -> tuple[pa.Array, Words]:
        """Return the sequences in a range of slots, and a key for each one's crop and mask."""
        spans = self._quotas.spans(first_slot, count)
        pieces = [piece for part, start, stop in spans for piece in self._readers[part].read(start, stop)]
        return pa.concat_arrays(pieces), random_words(self._key, np.arange(first_slot, first_slot + count))


class MixedStream:
    """Draws from one corpus, and from others that each have a share of the slots."""

    def __init__(self, corpus: Corpus, others: Sequence[tuple[Corpus, float]], seed: int, term: int) -> None:
        shares = [round(share * _WHOLE) for _, share in others]
        masses = [max(0, _WHOLE - sum(shares)), *shares]
        self._quotas = _Quotas(masses, [key_of("mix", seed, source) for source in range(len(masses))])
        # Two terms of one loss would otherwise get the same proteins of a dataset, with the same masks.
        own_seed = key_of("mix", seed, "term", term)
        self._streams = [CorpusStream(corpus, seed), *(CorpusStream(other, own_seed) for other, _ in others)]

    def draw(self, first_slot: int, count: int) -> tuple[pa.Array, Words]:
        spans = self._quotas.spans(first_slot, count)
        sequences, keys = zip(*(self._streams[at].draw(start, stop - start) for at, start, stop in spans), strict=True)
        return pa.concat_arrays(list(sequences)), np.concatenate(keys)

    def sources(self, first_slot: int, count: int) -> list[int]:
        """Say which corpus gave each sequence that `draw` returns, where 0 is the first."""
        return [at for at, start, stop in self._quotas.spans(first_slot, count) for _ in range(start, stop)]


@dataclass(frozen=True)
class _Quotas:
    """A division of the slots among several sources, in proportion to their masses."""

    masses: Sequence[int]
    phases: Sequence[int]

    def spans(self, first_slot: int, count: int) -> list[tuple[int, int, int]]:
        """List each source that fills any of these slots, with the start and the stop of its own draws."""
        ends = zip(self._of(first_slot), self._of(first_slot + count), strict=True)
        return [(source, start, stop) for source, (start, stop) in enumerate(ends) if start < stop]

    def _of(self, slots: int) -> list[int]:
        """Return how many of the first `slots` slots each source fills.

        Each takes its share of what those before it left. The quotas so add up exactly and never
        shrink, and the seeded phase makes the rounding fair to the smallest.
        """
        quotas, mass_left = [], sum(self.masses)
        for mass, phase in zip(self.masses, self.phases, strict=True):
            quotas.append((slots * mass + phase % mass_left) // mass_left if mass else 0)
            slots, mass_left = slots - quotas[-1], mass_left - mass
        return quotas


class _PartReader:
    """An endless series of passes over a part. Each pass visits every row once, in an order of its own."""

    def __init__(self, corpus: Corpus, part: WeightGroup, key: int) -> None:
        self._corpus, self._part, self._key = corpus, part, key
        self._pass, self._window = -1, -1
        self._blocks: dict[int, pa.Array] = {}

    def read(self, start: int, stop: int) -> Iterator[pa.Array]:
        while start < stop:
            pass_number, row = divmod(start, self._part.rows)
            if pass_number != self._pass:
                self._begin_pass(pass_number)
            window = int(np.searchsorted(self._window_starts, row, side="right")) - 1
            if window != self._window:
                self._load_window(window)
            first = row - int(self._window_starts[window])
            piece = self._rows.take(self._order[first : first + stop - start])
            yield piece
            start += len(piece)

    def _begin_pass(self, number: int) -> None:
        self._pass, self._window = number, -1
        self._block_order = permutation(key_of(self._key, number), -(-self._part.rows // BLOCK_ROWS))
        sizes = np.minimum(BLOCK_ROWS, self._part.rows - self._block_order * BLOCK_ROWS)
        self._window_starts = offsets_of(sizes)[: -1 : self._corpus.window_blocks]

    def _load_window(self, window: int) -> None:
        size = self._corpus.window_blocks
        wanted = self._block_order[window * size : (window + 1) * size].tolist()
        self._blocks = {block: self._blocks.get(block) or self._corpus.block(self._part, block) for block in wanted}
        self._rows = pa.concat_arrays(list(self._blocks.values())) if wanted[1:] else self._blocks[wanted[0]]
        self._order = permutation(key_of(self._key, self._pass, window), len(self._rows))
        self._window = window
