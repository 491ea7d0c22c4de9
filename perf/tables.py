"""Labelled tables: five folds beside GraphPart's and DataSAIL's, and what a random split does to a probe.

python perf/tables.py folds TABLE LABEL           needs parasail, and `graphpart` and `datasail` on PATH
python perf/tables.py probe TABLE LABEL MODEL     a model's score on random folds, and on homology-free ones
"""

import argparse
import csv
import json
import os
import random
import shutil
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path

from plmflow.sources.labelled import require_table

from measure import print_table
from splits import run, stock_hits, write

FOLDS, IDENTITY = 5, 0.3


def rows_of(path: str) -> list[dict[str, str]]:
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def write_table(name: str, **columns: list) -> None:
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def by_plmflow(flags: str) -> tuple[float, dict[int, str]]:
    seconds = run(f"plmflow split in.csv --out ours --folds {FOLDS} --stratify label --threads 1 --audit 0 {flags}")
    return seconds, {row: of["fold"] for row, of in enumerate(rows_of("ours/split.csv")) if of["fold"]}


def by_graphpart() -> tuple[float, dict[int, str]]:
    seconds = run(f"graphpart mmseqs2 -ff labelled.fasta -th {IDENTITY} -pa {FOLDS} -ln label -of graphpart.csv")
    return seconds, {int(of["AC"]): of["cluster"] for of in rows_of("graphpart.csv")}


# Its command fails when it draws its pictures, so its function is called. That fails if it finds no stratified split.
DATASAIL = f"""import json
from datasail.sail import datasail
data = dict(e_type="P", e_data="named.fasta", e_sim="mmseqs", e_strat=json.load(open("strata.json")))
data |= dict(techniques=["C1e"], splits=[1] * {FOLDS}, names=list("abcde"), max_sec=100, threads=1)
try:
    found = datasail(**data)
except KeyError:
    open("unstratified", "w").close()
    found = datasail(**data | dict(e_strat=None))
json.dump(found[0]["C1e"][0], open("datasail.json", "w"))
"""


def by_datasail() -> tuple[float, dict[int, str]]:
    Path("sail.py").write_text(DATASAIL)
    seconds = run(f"{Path(shutil.which('datasail')).with_name('python')} sail.py")
    found = json.loads(Path("datasail.json").read_text())
    return seconds, {int(name[1:]): fold for name, fold in found.items() if len(fold) == 1}


def over_the_identity(sequences: list[str]) -> set[frozenset[int]]:
    import parasail

    found = set()
    for (row, a), (other, b) in combinations(enumerate(sequences), 2):
        least = 0.8 * min(len(a), len(b))
        if parasail.sw_stats_striped_16(a, b, 12, 1, parasail.blosum62).matches > 0.9 * IDENTITY * least:
            trace = parasail.sw_trace_striped_32(a, b, 12, 1, parasail.blosum62).traceback
            aligned = [x == y for x, y in zip(trace.query, trace.ref, strict=True) if "-" not in (x, y)]
            found |= {frozenset((row, other))} if sum(aligned) / max(len(aligned), least) > IDENTITY + 1e-9 else set()
    return found


def folds(sequences: list[str], labels: list[str], model: str) -> None:
    write_table("in.csv", sequence=sequences, label=labels)
    Path("strata.json").write_text(json.dumps({f"s{row}": label for row, label in enumerate(labels)}))
    write("all.fasta", enumerate(sequences))
    write("named.fasta", ((f"s{row}", sequence) for row, sequence in enumerate(sequences)))
    write("labelled.fasta", ((f"{row}|label={labels[row]}", sequence) for row, sequence in enumerate(sequences)))
    sailed = by_datasail()
    splits = {"DataSAIL" + ", unstratified" * Path("unstratified").exists(): sailed, "GraphPart": by_graphpart()}
    splits |= {f"plmflow {flags}": by_plmflow(flags) for flags in (f"--identity {IDENTITY}", "")}
    print({name: (seconds, len(of)) for name, (seconds, of) in splits.items()}, flush=True)
    run("makeblastdb -in all.fasta -dbtype prot")
    related = [stock_hits(program, "all.fasta", "all.fasta") for program in ("phmmer", "blastp", "mmseqs")]
    related.append(over_the_identity(sequences))
    rows, whole = [], Counter(labels)
    for name, (seconds, fold_of) in splits.items():
        sizes, counts = Counter(fold_of.values()), Counter((fold, labels[row]) for row, fold in fold_of.items())
        off = max(
            abs(counts[fold, label] / sizes[fold] - whole[label] / len(labels)) for fold in sizes for label in whole
        )
        leaks = [sum(len({fold_of.get(row) for row in pair} - {None}) == 2 for pair in pairs) for pairs in related]
        spread = f"{min(sizes.values())} to {max(sizes.values())}"
        rows.append([name, f"{len(fold_of) / len(labels):.1%}", spread, 100 * off, *leaks, seconds])
    header = ["kept", "fold sizes", "class shares, points off", "phmmer", "blastp", "mmseqs", "over 30%", "CPU-seconds"]
    print_table([f"{len(labels):,} rows", *header], rows)


def probe(sequences: list[str], labels: list[str], model: str) -> None:
    rng = random.Random(0)
    at_random = rng.sample([row % FOLDS for row in range(len(labels))], len(labels))
    write_table("random.csv", sequence=sequences, label=labels, fold=at_random)
    write_table("homology-free.csv", sequence=sequences, label=labels)
    write_table("shuffled.csv", sequence=sequences, label=rng.sample(labels, len(labels)), fold=at_random)
    run(f"plmflow evaluate {model} --out out.json --probe random.csv homology-free.csv shuffled.csv --threads 1")
    rows = []
    for name, block in json.loads(Path("out.json").read_text())["probes"].items():
        scores = (
            "{:.3f} ({:.3f} to {:.3f})".format(of["score"], *of["interval"])
            for of in (block, *block["baselines"].values())
        )
        rows.append([name, f"{block['with_homolog_in_train']:.0%}", *scores, block["chance"]])
    print_table(["folds", "with a homolog in train", "model", "composition", "nearest homolog", "chance"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["folds", "probe"])
    parser.add_argument("table", type=Path)
    parser.add_argument("label")
    parser.add_argument("model", nargs="?", help="a name on the hub, or an absolute path")
    parsed = parser.parse_args()
    table = require_table(parsed.table)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        {"folds": folds, "probe": probe}[parsed.part](table.sequences, table.column(parsed.label), parsed.model)
