"""Plain facts about sequences, which need no model (CoPeP, appendices A.3 and E.1)."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from Bio.Align import PairwiseAligner, substitution_matrices
from Bio.SeqUtils.ProtParam import ProteinAnalysis

from plmflow.core.rng import key_of, random_words

# The levels run from the 0.5th percentile to the 99.5th, since the extremes of a sample say little.
LEVELS = [(percent + 0.5) / 100 for percent in range(100)]

# Alignment takes memory for the product of two lengths.
ALIGNED_RESIDUES = 2000


def statistics_of(sequence: str) -> dict[str, float]:
    # Biopython's tables have only the 20 standard residues.
    analysis = ProteinAnalysis(re.sub("[BJOUXZ]", "", sequence) or "G")
    reduced, oxidised = analysis.molar_extinction_coefficient()
    return {
        "Aromaticity": analysis.aromaticity(),
        "Charge at pH 7": analysis.charge_at_pH(7.0),
        "Instability index": analysis.instability_index(),
        "Isoelectric point": analysis.isoelectric_point(),
        "Molar extinction, oxidised": oxidised,
        "Molar extinction, reduced": reduced,
        "Length": len(sequence),
        "Longest repeat ratio": max(len(list(run)) for _, run in groupby(sequence)) / len(sequence),
    }


def quantiles_of(sequences: Sequence[str]) -> dict[str, list[float]]:
    rows = [statistics_of(sequence) for sequence in sequences]
    return {name: np.quantile([row[name] for row in rows], LEVELS).tolist() for name in rows[0]}


def pairs_by_percent(sequences: Sequence[str], pairs: int, seed: int) -> list[int]:
    """Count random pairs by the whole percentage of the shorter one's residues that are identical."""
    aligner = PairwiseAligner(
        open_gap_score=-11, extend_gap_score=-1, substitution_matrix=substitution_matrices.load("BLOSUM62")
    )
    texts = [re.sub("[JOU]", "X", sequence[:ALIGNED_RESIDUES]) for sequence in sequences]
    counts, size = [0] * 101, len(texts)
    for word in random_words(key_of("pairs", seed), np.arange(pairs if size > 1 else 0)).tolist():
        first = word % size
        a = texts[first]
        b = texts[(first + 1 + word // size % (size - 1)) % size]
        counts[100 * aligner.align(a, b)[0].counts().identities // min(len(a), len(b))] += 1
    return counts
