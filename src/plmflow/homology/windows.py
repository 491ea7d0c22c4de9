"""Sequences as the search programs are shown them, with the longest cut into overlapping windows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.arrow import Indices
from plmflow.homology.seeds import SeedIndex
from plmflow.homology.smith_waterman import repeat_counts, residue_counts, self_scores

# HMMER refuses 100,000 residues, and its memory grows with the product of two lengths.
WINDOW, WINDOW_OVERLAP = 10_000, 2_000


@dataclass(frozen=True)
class Windows:
    sequences: pa.Array
    owners: Indices
    """The row of the sequence that each window is from."""

    @cached_property
    def slack(self) -> Indices:
        """Each target's extra margin. pHMMER adds up a match over repeats, so a far weaker one is then significant."""
        return repeat_counts(self.sequences) ** 2

    @cached_property
    def self_scores(self) -> Indices:
        return self_scores(residue_counts(self.sequences))

    @cached_property
    def seeds(self) -> SeedIndex:
        return SeedIndex(self.sequences)

    @classmethod
    def of(cls, sequences: pa.Array) -> "Windows":
        lengths = pc.binary_length(sequences).to_numpy()
        step = WINDOW - WINDOW_OVERLAP
        if not (lengths > WINDOW).any():
            return cls(sequences, np.arange(len(sequences)))
        pieces = [
            (row, text[start : start + WINDOW])
            for row, text in enumerate(sequences.to_pylist())
            for start in range(0, max(1, len(text) - WINDOW_OVERLAP), step)
        ]
        return cls(pa.array([text for _, text in pieces]), np.array([row for row, _ in pieces]))
