"""Which MMseqs2 sensitivity finds every planted 90% relative, and what a search costs at it.

python perf/decontamination.py PROTEINS.fasta     (20,000 or more real proteins)
"""

import argparse
import random
from pathlib import Path

import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.corpus.config import DecontaminationConfig
from plmflow.homology.mmseqs import Mmseqs

from measure import cpu_seconds, print_table, read_proteins

RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
PAPER = DecontaminationConfig()
ALLOCATION = Allocation(threads=1, memory_mb=8000)


def substitute(sequence: str, sites: range | list[int], rng: random.Random) -> str:
    letters = list(sequence)
    for site in sites:
        letters[site] = rng.choice(RESIDUES.replace(letters[site], ""))
    return "".join(letters)


def scattered(sequence: str, rng: random.Random) -> str:
    return substitute(sequence, rng.sample(range(len(sequence)), len(sequence) // 10), rng)


def with_gaps(sequence: str, rng: random.Random) -> str:
    letters = list(sequence)
    for _ in range(len(sequence) // 30):
        site = rng.randrange(len(letters) - 3)
        del letters[site : site + 3]
    return "".join(letters)


def fragment(sequence: str, length: int, rng: random.Random) -> str:
    start = rng.randrange(len(sequence) - length + 1)
    return sequence[start : start + length]


KINDS = {
    "scattered": scattered,
    "every tenth": lambda sequence, rng: substitute(sequence, range(9, len(sequence), 10), rng),
    "gaps": with_gaps,
    "60-residue fragment": lambda sequence, rng: scattered(fragment(sequence, 60, rng), rng),
    "40-residue fragment": lambda sequence, rng: scattered(fragment(sequence, 40, rng), rng),
    "30-residue fragment": lambda sequence, rng: scattered(fragment(sequence, 30, rng), rng),
}


def search(queries: list[str], targets: list[str], sensitivity: float, db_size: int) -> tuple[pa.Table, float]:
    started = cpu_seconds()
    searcher = Mmseqs(PAPER.evalue, db_size, sensitivity)
    hits = pa.Table.from_batches(searcher.search(pa.array(queries), pa.array(targets), ALLOCATION))
    return hits, cpu_seconds() - started


def recall(proteins: list[str], rng: random.Random) -> None:
    queries = rng.sample([sequence for sequence in proteins if 60 <= len(sequence) <= 1000], 1000)
    planted = [make(query, rng) for make in KINDS.values() for query in queries]
    rows = []
    for sensitivity in (1, 2, 3, 4, 5.7):
        # At a small declared size, a miss is the prefilter's and not the E-value's.
        hits, cost = search(queries, planted, sensitivity, db_size=1000)
        found = set(zip(hits["query"].to_pylist(), hits["target"].to_pylist(), strict=True))
        missed = [
            sum((index, kind * len(queries) + index) not in found for index in range(len(queries)))
            for kind in range(len(KINDS))
        ]
        rows.append([sensitivity, *missed, cost])
    print_table(["-s", *(f"missed of 1,000: {kind}" for kind in KINDS), "CPU-seconds"], rows)


def cost(proteins: list[str], rng: random.Random) -> None:
    queries, others = proteins[:10_000], proteins[10_000:]
    rows = []
    for targets in (others[: len(others) // 10], others):
        _, seconds = search(queries, targets, PAPER.sensitivity, PAPER.db_size)
        rows.append([len(queries), len(targets), sum(map(len, targets)), seconds])
    print_table(["queries", "targets", "target residues", "CPU-seconds"], rows)
    per_residue = (rows[1][3] - rows[0][3]) / (rows[1][2] - rows[0][2])
    print(f"\n{per_residue * 1e9 / 3600:.1f} core-hours for each 10^9 residues, at -s {PAPER.sensitivity}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("proteins", type=Path)
    parser.add_argument("--only", choices=["recall", "cost"])
    arguments = parser.parse_args()
    sequences = read_proteins(arguments.proteins)
    for part in (recall, cost):
        if arguments.only in (None, part.__name__):
            part(sequences, random.Random(0))
