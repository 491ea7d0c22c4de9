"""Lengths and composition of a stream of sequences."""

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import unpack_strings
from plmflow.core.documents import Document
from plmflow.sources.records import MAX_RESIDUES


class Profile:
    def __init__(self) -> None:
        self._by_length = np.zeros(MAX_RESIDUES + 1, np.int64)
        self._by_letter = np.zeros(256, np.int64)

    def add(self, sequences: pa.Array) -> None:
        letters, offsets = unpack_strings(sequences)
        np.add.at(self._by_length, np.diff(offsets), 1)
        self._by_letter += np.bincount(letters, minlength=256)

    def summary(self) -> Document:
        records = int(self._by_length.sum())
        residues = int(self._by_letter.sum())
        quartiles = np.searchsorted(np.cumsum(self._by_length), np.array([0.25, 0.5, 0.75]) * records).tolist()
        shares = {chr(letter): int(self._by_letter[letter]) / residues for letter in np.flatnonzero(self._by_letter)}
        return {
            "records": records,
            "residues": residues,
            "mean_length": residues / records if records else None,
            "length_quartiles": quartiles if records else None,
            "composition": shares,
        }
