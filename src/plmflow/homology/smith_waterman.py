"""Smith-Waterman alignment in SIMD, through pyopal, and what its score says about homology.

Scores use BLOSUM62, and a gap costs 11 + 1 a residue. A pair is scored once, since the score is the same both ways.

Karlin and Altschul's formula assumes ordinary compositions, and finds thousands of false homologs among
proteins that lack one. Two corrections restore it: repetitive stretches are masked, and lambda is lowered
by as much as the two compositions call for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyopal
from numpy.typing import ArrayLike, NDArray
from scoring_matrices.lib import ScoringMatrix

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Bytes, Floats, Indices, pack_strings, unpack_strings
from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.homology.searcher import Pairs

MATRIX = ScoringMatrix.from_name("BLOSUM62")
# These are BLAST's published parameters for this scoring, with gaps and without.
LAMBDA, K, UNGAPPED_LAMBDA = 0.267, 0.041, 0.3176
# Bias lowers the gapped lambda by more than the ungapped one. perf/homology.py checks this on shuffled proteins.
_GAPPED_RESPONSE = 1.5
# As in SEG, a window of 12 residues has low complexity if its entropy is at most 2.2 bits.
_WINDOW, _MAX_ENTROPY = 12, 2.2

_WORD, _WORDS_IN_A_REPEAT = 5, 8

_STANDARD = 20
_SCORES = np.array(MATRIX).astype(np.int64)[:_STANDARD, :_STANDARD]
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


# Opal counts a gap's first residue in its opening cost.
_ALIGNER = pyopal.Aligner(MATRIX, gap_open=12, gap_extend=1)
_RARE_RESIDUES = str.maketrans("UOJ", "CKX")

# This picks the targets to keep, given a query's row, its score against every target, and the plain P-values.
Keep = Callable[[int, Indices, Floats], NDArray[np.bool_]]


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


def score_all(
    queries: pa.Array, targets: pa.Array, keep: Keep, allocation: Allocation
) -> tuple[Pairs, Indices, Floats]:
    """Score every pair, and give those that are kept, with their scores and plain P-values."""
    lengths = pc.binary_length(targets).to_numpy().astype(np.int64)
    # With the longest first, no SIMD lane runs on alone at the end.
    order = np.argsort(-lengths, kind="stable")
    database = pyopal.Database(_texts(targets.take(order)))

    def score_one(task: tuple[int, str]) -> tuple[Indices, Indices, Indices, Floats]:
        row, text = task
        scores = np.empty(len(targets), np.int64)
        scores[order] = _scores(text, database)
        p_values = plain_p_values(scores, len(text) * lengths)
        kept = np.flatnonzero(keep(row, scores, p_values))
        return np.full(len(kept), row), kept, scores[kept], p_values[kept]

    nothing = np.empty(0, np.int64)
    found = [(nothing, nothing, nothing, np.empty(0))]
    progress = Progress("aligning", len(queries))
    for outcome in map_in_order(score_one, enumerate(_texts(queries) if len(targets) else []), allocation.threads):
        found.append(outcome)
        progress.update(len(found) - 1)
    rows, kept, scores, p_values = map(np.concatenate, zip(*found, strict=True))
    return Pairs(rows, kept), scores, p_values


def p_values_of(queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation) -> Floats:
    """Return the pairs' P-values, corrected for repeats and for composition."""
    (query_rows, query_of), (target_rows, target_of) = (
        np.unique(rows, return_inverse=True) for rows in (pairs.queries, pairs.targets)
    )
    masked = [mask_repeats(queries.take(query_rows)), mask_repeats(targets.take(target_rows))]
    texts = _texts(masked[0])
    database = pyopal.Database(_texts(masked[1]))
    query_counts, target_counts = map(residue_counts, masked)

    def score_one(task: tuple[int, Indices]) -> Floats:
        query, among = task
        scores = np.array(_scores(texts[query], database.extract(among.tolist())))
        return corrected_p_values(scores, query_counts[np.full(len(among), query)], target_counts[among])

    local = Pairs(query_of, target_of)
    p_values = np.empty(len(pairs))
    in_order = map_in_order(score_one, local.by_query(), allocation.threads)
    p_values[np.argsort(local.codes())] = np.concatenate([np.empty(0), *in_order])
    return p_values


def _texts(sequences: pa.Array) -> list[str]:
    return [text.translate(_RARE_RESIDUES) for text in sequences.to_pylist()]


def _scores(query: str, database: pyopal.Database) -> list[int]:
    return [result.score for result in _ALIGNER.align(query, database, mode="score", overflow="simple")]
