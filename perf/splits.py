"""The two methods of `plmflow split`, and its leaks by the stock search programs.

python perf/splits.py methods PROTEINS.fasta
python perf/splits.py leaks PROTEINS.fasta
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plmflow.sources.reader import SourceReader

from measure import cpu_seconds, print_table, read_proteins

SEQUENCES, RESIDUES = 81_514_348, 32_596_740_121


def write(name: str, records: Iterable[tuple[object, str]]) -> str:
    Path(name).write_text("".join(f">{identifier}\n{sequence}\n" for identifier, sequence in records))
    return name


def read(path: str) -> list[tuple[str, str]]:
    return [(row["identifier"], row["sequence"]) for batch in SourceReader([Path(path)]) for row in batch.to_pylist()]


def run(command: str) -> float:
    started = cpu_seconds()
    environment = os.environ | {"BLAST_USAGE_REPORT": "false"}
    finished = subprocess.run(command, shell=True, capture_output=True, text=True, env=environment)
    if finished.returncode:
        sys.exit(f"{command}\n{finished.stderr[-2000:]}")
    return cpu_seconds() - started


def split(flags: str) -> tuple[float, dict]:
    seconds = run(f"{Path(sys.executable).with_name('plmflow')} split all.fasta --out ours --threads 1 {flags}")
    return seconds, json.loads(Path("ours/report.json").read_text())


def methods(proteins: list[str]) -> None:
    write("all.fasta", ((f"s{row}", sequence) for row, sequence in enumerate(proteins[:5000])))
    rows = []
    for flags in ("--method components", "--method sequences"):
        seconds, report = split(f"--valid 100 --test 200 {flags}")
        valid, test = report["sets"]["valid"], report["sets"]["test"]
        alone, length = ((valid[key] + 2 * test[key]) / 3 for key in ("no_homolog", "mean_length"))
        rows.append([flags, seconds, report["kept_fraction"], alone, valid["components"] + test["components"], length])
        print(rows[-1], report["removed"], report["audit"]["verdict"], flush=True)
    whole = report["sets"]["input"]
    rows.append(["the input", "", "", whole["no_homolog"], "", whole["mean_length"]])
    print_table(["300 of 5,000", "CPU-seconds", "kept", "held out with no homolog", "components", "mean length"], rows)


def by_clusters(count: int, rng: random.Random) -> dict[int, str]:
    run("mmseqs easy-cluster all.fasta c30 tmp --min-seq-id 0.3")
    members = defaultdict(list)
    for line in Path("c30_cluster.tsv").read_text().splitlines():
        members[line.split()[0]].append(int(line.split()[1]))
    held: dict[int, str] = {}
    for cluster in rng.sample(sorted(members.values()), len(members)):
        if len(held) + len(cluster) <= count:
            held |= dict.fromkeys(cluster, "valid" if len(held) < count // 3 else "test")
    return held


def stock_hits(program: str, queries: str, targets: str) -> set[frozenset[int]]:
    hits = f"{program}-{queries}.hits"
    scale = sum(len(sequence) for _, sequence in read(targets)) / RESIDUES
    commands = {
        "phmmer": f"phmmer --cpu 0 -Z {SEQUENCES} -E 0.01 --noali --tblout {hits} {queries} {targets}",
        "blastp": f"blastp -query {queries} -db {targets} -out {hits} "
        f"-evalue 0.01 -dbsize {RESIDUES} -max_target_seqs 100000 -outfmt 6",
        "mmseqs": f"mmseqs easy-search {queries} {targets} {hits} {hits}.tmp "
        f"--threads 1 --max-seqs 100000 -e {0.01 * scale}",
    }
    run(commands[program])
    lines = [line.split() for line in Path(hits).read_text().splitlines() if not line.startswith("#")]
    return {frozenset((int(line[0]), int(line[2 if program == "phmmer" else 1]))) for line in lines}


def leaks(proteins: list[str]) -> None:
    write("all.fasta", enumerate(proteins))
    rng, (_, report) = random.Random(0), split("--valid 50 --test 100 --threads 2 --audit 0")
    files = {"train": "train.full.fasta", "valid": "valid.fasta", "test": "test.full.fasta"}
    ours = {int(row): name for name, file in files.items() for row, _ in read(f"ours/{file}")}
    train = dict.fromkeys(range(len(proteins)), "train")
    at_random = dict(zip(rng.sample(range(len(proteins)), 150), ["valid"] * 50 + ["test"] * 100, strict=True))
    splits = {"plmflow split": ours, "whole 30% clusters": train | by_clusters(150, rng), "random": train | at_random}
    # One search each way, of every split's held-out sequences against everything, serves all three.
    held = sorted({row for sets in splits.values() for row, name in sets.items() if name != "train"})
    write("held.fasta", ((row, proteins[row]) for row in held))
    halves = [write(f"half{index}.fasta", list(enumerate(proteins))[index::2]) for index in range(2)]
    run("makeblastdb -in all.fasta -dbtype prot && makeblastdb -in held.fasta -dbtype prot")
    rows = [[name] for name in splits]
    for program in ("phmmer", "blastp", "mmseqs"):
        with ThreadPoolExecutor(3) as pool:
            searches = ([program] * 3, ["held.fasta", *halves], ["all.fasta", "held.fasta", "held.fasta"])
            pairs = set().union(*pool.map(stock_hits, *searches))
        for row, sets in zip(rows, splits.values(), strict=True):
            row.append(sum(len({sets[member] for member in pair if member in sets}) == 2 for pair in pairs))
        print(rows, flush=True)
    print_table([f"150 of {len(proteins):,} held out; pairs across sets", "phmmer", "blastp", "mmseqs"], rows)
    print(f"\nplmflow kept {report['kept_fraction']:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["methods", "leaks"])
    parser.add_argument("proteins", type=Path)
    parsed = parser.parse_args()
    sequences = read_proteins(parsed.proteins)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        {"methods": methods, "leaks": leaks}[parsed.part](sequences)
