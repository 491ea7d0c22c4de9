"""Smith-Waterman alignment, and what its score says about homology. pyopal aligns scattered pairs.

Scores use BLOSUM62, and a gap costs 11 + 1 a residue. A pair is scored once, since the score is the same both ways.

Karlin and Altschul's formula assumes ordinary compositions, and finds thousands of false homologs among
proteins that lack one. Two corrections restore it: repetitive stretches are masked, and lambda is lowered
by as much as the two compositions call for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyopal
from numpy.typing import ArrayLike, NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Bytes, Floats, Indices, pack_strings, unpack_strings
from plmflow.core.iterables import map_in_order
from plmflow.homology.all_pairs import BLOSUM62, GAPS, MATRIX, RARE_RESIDUES, over_all_pairs
from plmflow.homology.kernel import Coded, best_scores
from plmflow.homology.searcher import Pairs

# These are BLAST's published parameters for this scoring, with gaps and without.
LAMBDA, K, UNGAPPED_LAMBDA = 0.267, 0.041, 0.3176
# Bias lowers the gapped lambda by more than the ungapped one. perf/homology.py checks this on shuffled proteins.
_GAPPED_RESPONSE = 1.5
# As in SEG, a window of 12 residues has low complexity if its entropy is at most 2.2 bits.
_WINDOW, _MAX_ENTROPY = 12, 2.2

_WORD, _WORDS_IN_A_REPEAT = 5, 8
_PAIRS_AT_ONCE = 10_000

_STANDARD = 20
_SCORES = BLOSUM62[:_STANDARD, :_STANDARD]
_SCORE_VALUES = np.unique(_SCORES)
_CODES = np.full(256, _STANDARD, np.int64)
_CODES[list(MATRIX.alphabet[:_STANDARD].encode())] = np.arange(_STANDARD)


def plain_p_values(scores: ArrayLike, cells: ArrayLike, rate: ArrayLike = LAMBDA) -> Floats:
    """Return the expected number of chance alignments this good, in a matrix of so many cells."""
    expected: Floats = K * np.asarray(cells) * np.exp(-np.asarray(rate) * scores)
    return expected


def residue_counts(sequences: pa.Array) -> Indices:
    """Count the twenty standard residues, with a row for each sequence."""
    letters, offsets = unpack_strings(sequences)
    cells = np.repeat(np.arange(len(sequences)) * (_STANDARD + 1), np.diff(offsets)) + _CODES[letters]
    return np.bincount(cells, minlength=len(sequences) * (_STANDARD + 1)).reshape(-1, _STANDARD + 1)[:, :_STANDARD]


def self_scores(counts: Indices) -> Indices:
    return counts @ _SCORES.diagonal()


def corrected_p_values(scores: Indices, counts: Indices, other_counts: Indices) -> Floats:
    """Return the P-values of scores between masked sequences, given each pair's residue counts."""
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
    """Estimate each sequence's number of repeats, as the most times that eight different 5-mers all occur."""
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
    """Replace every residue of a low-complexity window with X."""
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


_ALIGNER = pyopal.Aligner(MATRIX, gap_open=GAPS[0], gap_extend=GAPS[1])

# This picks the pairs to keep, given some pairs, their scores and their plain P-values.
Keep = Callable[[Pairs, Indices, Floats], NDArray[np.bool_]]


@dataclass(frozen=True)
class SmithWaterman:
    evalue: float
    db_size: int

    def version(self) -> str:
        return f"pyopal {version('pyopal')}"

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        if pairs is None:
            pairs, _, _ = score_all(queries, targets, lambda _, __, p: p * self.db_size <= self.evalue, allocation)
        evalues = p_values_of(queries, targets, pairs, allocation) * self.db_size
        unknown = [pa.nulls(len(pairs), pa.float64())] * 3
        hits = pa.RecordBatch.from_arrays([pairs.queries, pairs.targets, evalues, *unknown], schema=HITS)
        yield hits.filter(evalues <= self.evalue)

    def finds_itself(self, sequences: pa.Array) -> NDArray[np.bool_]:
        """Tell whether a copy would be significant. It is not if the sequence is too short or too repetitive."""
        counts = residue_counts(mask_repeats(sequences))
        p_values = corrected_p_values(self_scores(counts), counts, counts)
        return p_values * self.db_size <= self.evalue

    def is_long_enough(self, sequences: pa.Array) -> NDArray[np.bool_]:
        """Tell whether a copy would be significant to a program that, like BLAST, masks nothing."""
        p_values = plain_p_values(self_scores(residue_counts(sequences)), _lengths(sequences) ** 2)
        return p_values * self.db_size <= self.evalue


def score_all(
    queries: pa.Array, targets: pa.Array | None, keep: Keep, allocation: Allocation
) -> tuple[Pairs, Indices, Floats]:
    """Score every pair, and give those that are kept, in order, with their scores and plain P-values.

    Without targets, the pairs are those among the queries.
    """
    lengths = [_lengths(side) for side in (queries, queries if targets is None else targets)]

    def kept(rows: Indices, among: Indices, scores: Indices) -> tuple[Indices, Indices, Indices, Floats]:
        p_values = plain_p_values(scores, lengths[0][rows] * lengths[1][among])
        which = np.flatnonzero(keep(Pairs(rows, among), scores, p_values))
        return rows[which], among[which], scores[which], p_values[which]

    nothing = np.empty(0, np.int64)
    found = [
        (nothing, nothing, nothing, np.empty(0)),
        *over_all_pairs(queries, targets, exact_scores, kept, allocation),
    ]
    rows, among, scores, p_values = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((among, rows))
    return Pairs(rows, among)[order], scores[order], p_values[order]


def exact_scores(queries: Coded, targets: Coded) -> Indices:
    """Score in 8 bits, which is enough for nearly every pair, and then in more where that overflowed."""
    scores = best_scores(queries, targets, BLOSUM62, GAPS, 8)
    for bits in (8, 16):
        if (is_full := scores == (1 << bits) - 1).any():
            rows, among = np.flatnonzero(is_full.any(axis=1)), np.flatnonzero(is_full.any(axis=0))
            scores[np.ix_(rows, among)] = best_scores(queries[rows], targets[among], BLOSUM62, GAPS, 2 * bits)
    return scores


def score_pairs(queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation) -> tuple[Indices, Floats]:
    """Return these pairs' scores and plain P-values."""
    (query_rows, query_of), (target_rows, target_of) = _distinct(pairs)
    scores = _scores(queries.take(query_rows), targets.take(target_rows), Pairs(query_of, target_of), allocation)
    return scores, plain_p_values(scores, _lengths(queries)[pairs.queries] * _lengths(targets)[pairs.targets])


def p_values_of(queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation) -> Floats:
    """Return the pairs' P-values, corrected for repeats and for composition."""
    (query_rows, query_of), (target_rows, target_of) = _distinct(pairs)
    masked = mask_repeats(queries.take(query_rows)), mask_repeats(targets.take(target_rows))
    scores = _scores(*masked, Pairs(query_of, target_of), allocation)
    query_counts, target_counts = map(residue_counts, masked)
    pieces = (slice(first, first + _PAIRS_AT_ONCE) for first in range(0, len(pairs), _PAIRS_AT_ONCE))
    found = (corrected_p_values(scores[of], query_counts[query_of[of]], target_counts[target_of[of]]) for of in pieces)
    return np.concatenate([np.empty(0), *found])


def _distinct(pairs: Pairs) -> list[tuple[Indices, Indices]]:
    return [np.unique(rows, return_inverse=True) for rows in (pairs.queries, pairs.targets)]


def _lengths(sequences: pa.Array) -> Indices:
    return np.asarray(pc.binary_length(sequences).to_numpy(), np.int64)


def _scores(queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation) -> Indices:
    texts, others = ([text.translate(RARE_RESIDUES) for text in side.to_pylist()] for side in (queries, targets))
    database = pyopal.Database(others)

    def score_one(task: tuple[int, Indices]) -> list[int]:
        among = database.extract(task[1].tolist())
        return [result.score for result in _ALIGNER.align(texts[task[0]], among, mode="score", overflow="simple")]

    scores = np.empty(len(pairs), np.int64)
    scores[np.argsort(pairs.codes())] = list(chain(*map_in_order(score_one, pairs.by_query(), allocation.threads)))
    return scores
