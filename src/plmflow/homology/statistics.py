"""What a Smith-Waterman score (BLOSUM62, gaps 11 + 1 a residue) says about chance.

Karlin and Altschul's formula assumes ordinary compositions, and finds thousands of false homologs among
proteins that lack one. Two corrections restore it: repetitive stretches are masked, and lambda is lowered
by as much as the two compositions call for.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scoring_matrices.lib import ScoringMatrix

from plmflow.core.arrow import Bytes, Floats, Indices, pack_strings, unpack_strings

MATRIX = ScoringMatrix.from_name("BLOSUM62")
# BLAST's published parameters for this scoring, with gaps and without.
LAMBDA, K, UNGAPPED_LAMBDA = 0.267, 0.041, 0.3176
# Bias lowers the gapped lambda by more than the ungapped one. perf/homology.py checks this on shuffled proteins.
_GAPPED_RESPONSE = 1.5
# SEG's trigger: a window of 12 residues with at most 2.2 bits of entropy.
_WINDOW, _MAX_ENTROPY = 12, 2.2

_WORD, _WORDS_IN_A_REPEAT = 5, 8

_STANDARD = 20
_SCORES = np.array(MATRIX).astype(np.int64)[:_STANDARD, :_STANDARD]
_SCORE_VALUES = np.unique(_SCORES)
_CODES = np.full(256, _STANDARD, np.int64)
_CODES[list(MATRIX.alphabet[:_STANDARD].encode())] = np.arange(_STANDARD)


def plain_p_values(scores: ArrayLike, cells: ArrayLike, rate: ArrayLike = LAMBDA) -> Floats:
    """The expected number of chance alignments this good, in a matrix of so many cells."""
    expected: Floats = K * np.asarray(cells) * np.exp(-np.asarray(rate) * scores)
    return expected


def residue_counts(sequences: pa.Array) -> Indices:
    """A row for each sequence, and a column for each of the twenty standard residues."""
    letters, offsets = unpack_strings(sequences)
    cells = np.repeat(np.arange(len(sequences)) * (_STANDARD + 1), np.diff(offsets)) + _CODES[letters]
    return np.bincount(cells, minlength=len(sequences) * (_STANDARD + 1)).reshape(-1, _STANDARD + 1)[:, :_STANDARD]


def self_scores(counts: Indices) -> Indices:
    return counts @ _SCORES.diagonal()


def corrected_p_values(scores: Indices, counts: Indices, other_counts: Indices) -> Floats:
    """For scores between masked sequences, given each pair's residue counts."""
    lengths, other_lengths = (np.maximum(rows.sum(axis=1), 1) for rows in (counts, other_counts))
    pairs_by_score = [((counts @ (value == _SCORES)) * other_counts).sum(axis=1) for value in _SCORE_VALUES]
    chances = np.column_stack(pairs_by_score) / (lengths * other_lengths)[:, None]
    # The ungapped lambda is where the mean of exp(lambda * score) comes back up to 1.
    low = np.zeros(len(scores))
    high = np.full(len(scores), UNGAPPED_LAMBDA)
    for _ in range(24):
        middle = (low + high) / 2
        is_below = (chances * np.exp(middle[:, None] * _SCORE_VALUES)).sum(axis=1) < 1
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    rate = np.maximum(0, LAMBDA - _GAPPED_RESPONSE * (UNGAPPED_LAMBDA - low))
    return plain_p_values(scores, lengths * other_lengths, rate)


def repeat_counts(sequences: pa.Array) -> Indices:
    """How many copies of one stretch each sequence holds: the most times that eight different 5-mers all occur."""
    letters, offsets = unpack_strings(sequences)
    copies = np.ones(len(sequences), np.int64)
    if len(letters) >= _WORD:
        words = sum(
            letters[at : len(letters) - _WORD + 1 + at].astype(np.int64) - ord("A") << 5 * at for at in range(_WORD)
        )
        owners = np.repeat(np.arange(len(sequences)), np.diff(offsets))
        is_whole = owners[: 1 - _WORD] == owners[_WORD - 1 :]
        keys, counts = np.unique((owners[: 1 - _WORD] << 5 * _WORD | words)[is_whole], return_counts=True)
        rows, counts = keys[counts > 1] >> 5 * _WORD, counts[counts > 1]
        order = np.lexsort((-counts, rows))
        is_eighth = np.arange(len(rows)) - np.searchsorted(rows, rows) == _WORDS_IN_A_REPEAT - 1
        copies[rows[is_eighth]] = counts[order][is_eighth]
    return copies


def mask_repeats(sequences: pa.Array) -> pa.Array:
    """With X for every residue of a low-complexity window."""
    letters, offsets = unpack_strings(sequences)
    masked = letters.copy()
    if len(letters) >= _WINDOW:
        is_low = _window_entropies(letters) <= _MAX_ENTROPY
        # No window spans two sequences.
        for back in range(1, _WINDOW):
            starts = offsets - back
            is_low[starts[(starts >= 0) & (starts < len(is_low))]] = False
        masked[np.convolve(is_low, np.ones(_WINDOW, bool))] = ord("X")
    return pack_strings(masked, offsets)


def _window_entropies(letters: Bytes) -> NDArray[np.float32]:
    shares = np.arange(1, _WINDOW + 1) / _WINDOW
    bits_for_count = np.append(0, -shares * np.log2(shares)).astype(np.float32)
    entropies = np.zeros(len(letters) - _WINDOW + 1, np.float32)
    for letter in np.flatnonzero(np.bincount(letters)):
        # It wraps at 256, which a difference over so short a window survives.
        running = np.append(np.uint8(0), np.cumsum(letters == letter, dtype=np.uint8))
        entropies += bits_for_count[running[_WINDOW:] - running[:-_WINDOW]]
    return entropies
