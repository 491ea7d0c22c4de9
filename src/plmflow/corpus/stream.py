"""Drawing from a corpus. What fills slot n is a pure function of the seed, the corpus and n.

So a run can start at any step at once, has no loader state to save, and sees the same data on any
number of GPUs.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import offsets_of
from plmflow.core.checksums import Damaged, checked
from plmflow.core.digest import Words
from plmflow.core.errors import first_line
from plmflow.core.rng import key_of, permutation, random_words
from plmflow.corpus.manifest import BLOCK_ROWS, BLOCKS_PER_FILE, Corpus, WeightGroup

# This many blocks are shuffled together, so that a sequence has other neighbours in each pass.
WINDOW_BLOCKS = 8

_CHECKED_WHOLE_BYTES = 64 << 20


class CorpusStream:
    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._key = key_of("stream", seed, corpus.digest)
        self._masses = [part.rows * part.weight for part in corpus.parts]
        self._phases = [key_of(self._key, "phase", part.weight) for part in corpus.parts]
        self._readers = [_PartReader(corpus, part, key_of(self._key, part.weight)) for part in corpus.parts]

    def draw(self, first_slot: int, count: int) -> tuple[pa.Array, Words]:
        """Return the sequences in a range of slots, and a key for each one's crop and mask."""
        spans = zip(self._readers, self._quotas(first_slot), self._quotas(first_slot + count), strict=True)
        pieces = [piece for reader, start, stop in spans for piece in reader.read(start, stop)]
        return pa.concat_arrays(pieces), random_words(self._key, np.arange(first_slot, first_slot + count))

    def _quotas(self, slots: int) -> list[int]:
        """Return how many of the first `slots` slots each part fills.

        Each takes its share of what the parts before it left. The quotas so add up exactly and never
        shrink, and the seeded phase makes the rounding fair to the smallest part.
        """
        quotas, mass_left = [], sum(self._masses)
        for mass, phase in zip(self._masses, self._phases, strict=True):
            quotas.append((slots * mass + phase % mass_left) // mass_left)
            slots, mass_left = slots - quotas[-1], mass_left - mass
        return quotas


class _PartReader:
    """An endless series of passes over a part. Each pass visits every row once, in an order of its own."""

    def __init__(self, corpus: Corpus, part: WeightGroup, key: int) -> None:
        self._folder, self._part, self._key = corpus.folder, part, key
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
            piece = self._shuffled.slice(row - int(self._window_starts[window]), stop - start)
            yield piece
            start += len(piece)

    def _begin_pass(self, number: int) -> None:
        self._pass, self._window = number, -1
        self._block_order = permutation(key_of(self._key, number), -(-self._part.rows // BLOCK_ROWS))
        sizes = np.minimum(BLOCK_ROWS, self._part.rows - self._block_order * BLOCK_ROWS)
        self._window_starts = offsets_of(sizes)[:-1:WINDOW_BLOCKS]

    def _load_window(self, window: int) -> None:
        wanted = self._block_order[window * WINDOW_BLOCKS : (window + 1) * WINDOW_BLOCKS].tolist()
        self._blocks = {block: self._blocks.get(block) or self._read_block(block) for block in wanted}
        rows = pa.concat_arrays(list(self._blocks.values()))
        self._shuffled = rows.take(permutation(key_of(self._key, self._pass, window), len(rows)))
        self._window = window

    def _read_block(self, block: int) -> pa.Array:
        path = self._folder / self._part.files[block // BLOCKS_PER_FILE]
        rows = min(BLOCK_ROWS, self._part.rows - block * BLOCK_ROWS)
        # A step reads a block here and there, so a large file is checked page by page and never whole.
        if not path.exists() or path.stat().st_size <= _CHECKED_WHOLE_BYTES:
            checked(path)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                found = file.read_row_group(block % BLOCKS_PER_FILE, use_threads=False)["sequence"].combine_chunks()
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise Damaged.at(path, first_line(error)) from None
        if len(found) != rows or found.null_count:
            raise Damaged.at(path, f"a block has {len(found) - found.null_count:,} sequences in place of {rows:,}")
        return found
