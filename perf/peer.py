"""Frozen ESM-2 8M on samples of PEER's tasks, beside the same model untrained and PEER's published baselines.

    python perf/peer.py FOLDER [--residues N] [--learning-rate RATE]

FOLDER is as for `plmflow evaluate --peer`, and has the leaderboard as published_results.csv.
"""

import argparse
import csv
import random
import sys
import tempfile
from pathlib import Path

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.evaluation import evaluate, read_benchmark
from plmflow.benchmarks.peer import PeerConfig
from plmflow.core.allocation import Allocation
from plmflow.models.checkpoint import build_model, save_checkpoint
from plmflow.models.files import locate, read_config

from measure import print_table

SHARES = {"train": 0.6, "valid": 0.1, "test": 0.3}
BASELINES = ("DDE", "ProtBert (fix)", "ESM-1b (fix)")
LEADERBOARD_NAMES = {
    "fluorescence": "Fluorescence",
    "stability": "Stability",
    "beta_lactamase": "Beta-lactamase",
    "solubility": "Solubility",
    "subcellular_localization": "Subcellular",
    "binary_localization": "Binary",
    "fold": "Fold",
    "secondary_structure": "Secondary",
    "yeast_ppi": "Yeast",
    "human_ppi": "Human",
    "ppi_affinity": "PPI",
}


def sample(data: BenchmarkData, task: str, residues: int) -> BenchmarkPart:
    """Random examples of each split, until their distinct proteins hold its share of the residues."""
    tables = {}
    for split, table in data.tables(task).items():
        examples, rows, seen = table["proteins"].to_pylist(), [], set()
        for row in random.Random(0).sample(range(len(table)), len(table)):
            if sum(map(len, seen)) < SHARES[split] * residues:
                rows.append(row)
                seen.update(protein[:1022] for protein in examples[row])
        tables[split] = table.take(rows)
    return BenchmarkPart(task, tables, shortfall="it is a sample")


def baselines(folder: Path, task: str) -> list[str]:
    with (folder / "published_results.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["task"].split()[0] == LEADERBOARD_NAMES.get(task)]
    means = {row["method"]: float(row["mean"]) / (100 if row["metric"] == "Accuracy" else 1) for row in rows}
    return [f"{means[method]:.3f}" if method in means else "" for method in BASELINES]


def measure(whole: BenchmarkData, name: str, models: list[Path], arguments: argparse.Namespace) -> list[str]:
    root, config = whole.folder.parent, PeerConfig(learning_rate=arguments.learning_rate)
    contents = Contents([name], [sample(whole, name, arguments.residues)])
    data = BenchmarkData.store("peer", arguments.folder, lambda *_: contents, root)
    tasks = [evaluate(model, data, config, root, Allocation()).block()["tasks"][name] for model in models]
    scores = ["undefined" if of["score"] is None else f"{of['score']:.3f} ± {of['deviation']:.3f}" for of in tasks]
    sizes = "/".join(map(str, tasks[0]["examples"].values()))
    row = [name, tasks[0]["metric"], sizes, *scores, *baselines(arguments.folder, name)]
    print(*row, file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--residues", type=int, default=80_000, help="for each task")
    parser.add_argument("--learning-rate", type=float, default=1e-3, help="a sample gives too few steps for 5e-5")
    arguments = parser.parse_args()
    pretrained = locate("facebook/esm2_t6_8M_UR50D")
    with tempfile.TemporaryDirectory() as temporary:
        root, untrained = Path(temporary), build_model(read_config(pretrained))
        untrained.initialise(0)
        save_checkpoint(untrained, root / "untrained")
        whole = read_benchmark("peer", arguments.folder, root)
        rows = [measure(whole, name, [pretrained, root / "untrained"], arguments) for name in whole.parts]
    print_table(["task", "metric", "train/valid/test", "ESM-2 8M", "untrained", *BASELINES], rows)


if __name__ == "__main__":
    main()
