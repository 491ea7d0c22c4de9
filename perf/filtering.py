"""Cleaning an input of the homologs of thousands of held-out proteins, which is nearly all that a large split costs.

python perf/filtering.py before PROTEINS.fasta --peer CHECKOUT    against an earlier checkout of plmflow
python perf/filtering.py chisel PROTEINS.fasta --peer FOLDER      against CHISEL, built in FOLDER
python perf/filtering.py scale PROTEINS.fasta                     at two sizes, and from those for Pfamseq
python perf/filtering.py guesses PROTEINS.fasta                   the first pass, against DIAMOND and MMseqs2
python perf/filtering.py cells PROTEINS.fasta                     Smith-Waterman, against pyopal, parasail and ssearch36
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyopal

from plmflow.core.allocation import Allocation
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.searcher import Pairs
from plmflow.homology.seeds import SeedIndex
from plmflow.homology.smith_waterman import p_values_of, score_all
from plmflow.sources.expectations import Expectations
from plmflow.splits.choose import choose
from plmflow.splits.config import SplitSettings
from plmflow.splits.filter import filter_shards
from plmflow.splits.split import Collection, Split

from measure import cpu_seconds, print_table, read_proteins
from splits import RESIDUES, SEQUENCES, read, run, stock_hits, write

ONE = Allocation(memory_mb=4000)
HELD_IN_PFAMSEQ = 114_000
FLAGS = "--method sequences --valid 0 --test-set held.fasta --audit 0 --threads 1"


def sort_out(proteins: list[str], held: int, pool: int) -> tuple[list[str], list[str], list[str]]:
    """Hold out the first distinct proteins, and divide some of the next into their homologs and the others."""
    distinct = list(dict.fromkeys(proteins))
    first, rest = distinct[:held], distinct[held : held + pool]
    links = Cascade(HomologyConfig(), ONE).any_link(pa.array(rest), pa.array(first))
    linked = set(links["query"].to_pylist())
    return first, *([text for row, text in enumerate(rest) if (row in linked) == is_linked] for is_linked in (1, 0))


def write_input(held: list[str], homologs: list[str], others: list[str], size: int, removed: float) -> list[str]:
    chosen = homologs[: round(size * removed)] + others[: round(size * (1 - removed))]
    if len(chosen) < size:
        sys.exit(f"There are too few proteins: {len(homologs)} homologs and {len(others)} others.")
    write("held.fasta", enumerate(held))
    write("all.fasta", enumerate(chosen, start=len(held)))
    return chosen


def timed(action: Callable[[], object]) -> float:
    started = cpu_seconds()
    action()
    return cpu_seconds() - started


def split_with(checkout: Path) -> tuple[float, set[tuple[str, str]]]:
    command = f"PYTHONPATH={checkout}/src {Path(sys.executable).with_name('plmflow')} split all.fasta --out out {FLAGS}"
    return run(command), set(read("out/train.full.fasta"))


def before(proteins: list[str], peer: Path) -> None:
    sorted_out, rows = sort_out(proteins, 2000, 5000), []
    for size, removed in ((4000, 0.7), (1000, 0.05)):
        write_input(*sorted_out, size, removed)
        (ours, kept), (theirs, their_kept) = split_with(Path(__file__).resolve().parents[1]), split_with(peer)
        rows.append([size, 1 - len(kept) / size, ours, theirs, ours / theirs, kept == their_kept])
        print(rows[-1], flush=True)
    print_table(["input, 2,000 held out", "removed", "CPU-seconds", "the peer's", "ratio", "same sets"], rows)


def chisel(proteins: list[str], peer: Path) -> None:
    write_input(*sort_out(proteins, 2000, 5000), 4000, 0.7)
    settings = {
        **{f"{tool}_CORES": 1 for tool in ("PHMMER", "MMSEQS", "BLAST", "SW")},
        **{"SW_SHARDS": 1, "OUT_DIR": "filtered", "MMSEQS": shutil.which("mmseqs")},
        **{"BLAST_DIR": Path(shutil.which("blastp")).parent, "FASTA_DIR": Path(shutil.which("ssearch36")).parent},
    }
    changes = "".join(f'{key}="{value}"\n' for key, value in settings.items())
    Path("chisel.config").write_text((peer / "install/chisel.config").read_text() + changes)
    files = "--fixed-file held.fasta --db-file all.fasta --out-suffix train"
    theirs = run(f"{peer}/bin/chisel_filter --order mbps --config chisel.config {files}")
    outcomes = {"CHISEL": (theirs, set(read("filtered/sw_train/sw_0.fasta")))}
    outcomes["plmflow"] = split_with(Path(__file__).resolve().parents[1])
    rows = [[name, seconds, len(kept)] for name, (seconds, kept) in outcomes.items()]
    print(rows, flush=True)
    write("kept.fasta", sorted(set().union(*(kept for _, kept in outcomes.values()))))
    run("makeblastdb -in kept.fasta -dbtype prot && makeblastdb -in held.fasta -dbtype prot")
    for program in ("phmmer", "blastp", "mmseqs"):
        pairs = stock_hits(program, "held.fasta", "kept.fasta") | stock_hits(program, "kept.fasta", "held.fasta")
        for row, (_, kept) in zip(rows, outcomes.values(), strict=True):
            row.append(len(set().union(*pairs) & {int(name) for name, _ in kept}))
    print_table(["4,000 against 2,000", "CPU-seconds", "kept", "leaks by phmmer", "by blastp", "by mmseqs"], rows)


def scale(proteins: list[str], peer: Path) -> None:
    rows, points = [], []
    for count in (1000, 10_000):
        held, homologs, others = sort_out(proteins, count, 7500)
        residues = sum(map(len, write_input(held, homologs, others, 2500, 0.7)))
        inputs = [
            Collection.build(Path(f"{name}-{count}"), [Path(name)], "uniref100", Expectations(), ONE)
            for name in ("all.fasta", "held.fasta")
        ]
        split = Split(Path(), SplitSettings(method="sequences", valid=0), *inputs)
        choose(split, ONE)
        seconds = timed(partial(filter_shards, split, ONE))
        points.append((sum(map(len, held)), seconds / residues))
        rows.append([count, len(homologs) / 7500, seconds, points[-1][0] * residues / seconds / 1e9])
        print(rows[-1], flush=True)
    print_table(["held out, 2,500 in", "homologs in the sample", "CPU-seconds", "10⁹ residue pairs a second"], rows)
    slope, start = np.polyfit(*zip(*points, strict=True), 1)
    hours = RESIDUES * (start + slope * HELD_IN_PFAMSEQ * RESIDUES / SEQUENCES) / 3600
    print(f"\nAn input residue costs {start:.3g} s, and {slope:.3g} s for each held-out one: {hours:,.0f} core-hours.")


def guesses(proteins: list[str], peer: Path) -> None:
    held, homologs, others = sort_out(proteins, 10_000, 2500)
    write("held.fasta", enumerate(held))
    write("all.fasta", enumerate(homologs + others))
    queries, targets = pa.array(homologs + others), pa.array(held)
    run("diamond makedb --in held.fasta -d held --threads 1")
    index, found = SeedIndex(targets), []
    outcomes = {"plmflow": (timed(lambda: found.append(index.guesses(queries, ONE))), found[0])}
    diamond = "diamond blastp -q all.fasta -d held -o hits -k 2 --threads 1"
    mmseqs = "mmseqs easy-search all.fasta held.fasta hits tmp --max-accept 2 --threads 1"
    commands = [diamond, f"{diamond} --sensitive", f"{diamond} --ultra-sensitive", f"{mmseqs} -s 4"]
    for command in commands:
        name = command.split()[0] + command.partition("--threads 1")[2]
        outcomes[name] = run(command), Pairs(*np.loadtxt("hits", np.int64, usecols=(0, 1), unpack=True))
    rows = []
    for name, (seconds, pairs) in outcomes.items():
        settled = np.unique(pairs.queries[p_values_of(queries, targets, pairs, ONE) * SEQUENCES <= 0.01])
        rest = queries.take(np.setdiff1d(np.arange(len(queries)), settled))
        after = timed(partial(score_all, rest, targets, lambda _, __, p: p < 0, ONE))
        rows.append([name, seconds, len(settled) / len(homologs), after, seconds + after])
    print_table(["2,500 against 10,000", "CPU-seconds", "homologs settled", "aligning the rest", "together"], rows)


def cells(proteins: list[str], peer: Path) -> None:
    import parasail

    queries, targets = proteins[:500], proteins[500:2500]
    aligner, database = pyopal.Aligner("BLOSUM62", 12, 1), pyopal.Database(targets)

    def striped(query: str) -> list[int]:
        profile = parasail.profile_create_sat(query, parasail.blosum62)
        return [parasail.sw_striped_profile_sat(profile, target, 12, 1).score for target in targets]

    files = write("queries.fasta", enumerate(queries)), write("targets.fasta", enumerate(targets))
    seconds = {
        "plmflow": timed(lambda: score_all(pa.array(queries), pa.array(targets), lambda _, __, p: p < 0, ONE)),
        "pyopal": timed(lambda: [len(aligner.align(query, database, overflow="simple")) for query in queries]),
        "parasail": timed(lambda: list(map(striped, queries))),
        "ssearch36": run(f"ssearch36 -T 1 -s BP62 -E 1e-200 -d 0 {' '.join(files)}"),
    }
    count = sum(map(len, queries)) * sum(map(len, targets)) / 1e9
    print_table(["500 against 2,000", "10⁹ cells a second"], [[name, count / time] for name, time in seconds.items()])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (before, chisel, scale, guesses, cells)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("proteins", type=Path)
    parser.add_argument("--peer", type=lambda text: Path(text).resolve())
    parsed = parser.parse_args()
    if parsed.part in ("before", "chisel") and not parsed.peer:
        parser.error("this part needs --peer")
    sequences = read_proteins(parsed.proteins)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts[parsed.part](sequences, parsed.peer)
