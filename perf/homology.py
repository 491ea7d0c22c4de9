"""The evidence behind the cascade's two shortcuts.

python perf/homology.py chance PROTEINS.fasta    Smith-Waterman's P-values on shuffled proteins
python perf/homology.py reach PROTEINS.fasta     what the screen hides from each program
"""

import argparse
import random
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.searcher import Pairs
from plmflow.homology.smith_waterman import p_values_of, residue_counts, score_all

from measure import cpu_seconds, print_table, read_proteins

ALLOCATION = Allocation(threads=1, memory_mb=4000)
LEVELS = (1e-2, 1e-3, 1e-4, 1e-6, 0.01 / 81_514_348)


def shuffled(sequence: str, window: int, rng: random.Random) -> str:
    pieces = (sequence[start : start + window] for start in range(0, len(sequence), window))
    return "".join("".join(rng.sample(piece, len(piece))) for piece in pieces)


def chance(proteins: list[str], rng: random.Random) -> None:
    counts = residue_counts(pa.array(proteins))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    bias = np.abs(shares - counts.sum(axis=0) / counts.sum()).sum(axis=1) * (counts.sum(axis=1) >= 150)
    biased = [proteins[row] for row in np.argsort(-bias)[:1000]]
    rng.shuffle(biased)
    rows = []
    # Reversal ends homology but keeps every local bias, which shuffling spreads out.
    for name, pool, scramble in (
        ("any, shuffled", proteins, lambda text: shuffled(text, len(text), rng)),
        ("the most biased 5%, shuffled", biased, lambda text: shuffled(text, len(text), rng)),
        (
            "the most biased 5%, reversed and shuffled in windows of 20",
            biased,
            lambda text: shuffled(text[::-1], 20, rng),
        ),
    ):
        queries, targets = pa.array(map(scramble, pool[:100])), pa.array(pool[100:1000])
        pairs, _, plain = score_all(queries, targets, lambda _, __, p: p <= LEVELS[0], ALLOCATION)
        corrected = p_values_of(queries, targets, pairs, ALLOCATION)
        for kind, p_values in (("plain", plain), ("corrected", corrected)):
            rows.append([name, kind, *(int((p_values <= level).sum()) for level in LEVELS)])
    rows.append(["expected by chance", "", *(90_000 * level for level in LEVELS)])
    print_table(["90,000 pairs", "statistics", *(f"P ≤ {level:.1g}" for level in LEVELS)], rows)


def reach(proteins: list[str], rng: random.Random) -> None:
    queries, targets = pa.array(proteins[:300]), pa.array(proteins[300:5000])
    cascade, rows, found = Cascade(HomologyConfig(), ALLOCATION), [], []
    for name, search in (("without shortcuts", cascade.links_without_shortcuts), ("screened", cascade.links)):
        started = cpu_seconds()
        found.append(set(Pairs.of(search(queries, targets)).codes().tolist()))
        rows.append([name, len(found[-1]), len(found[0] - found[-1]), cpu_seconds() - started])
    print_table(["300 against 4,700", "pairs", "missed", "CPU-seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["chance", "reach"])
    parser.add_argument("proteins", type=Path)
    arguments = parser.parse_args()
    {"chance": chance, "reach": reach}[arguments.part](read_proteins(arguments.proteins), random.Random(0))
