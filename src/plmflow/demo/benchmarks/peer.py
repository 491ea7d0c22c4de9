"""Simulated PEER tasks: LMDB databases of pickles, and FLIP's tables, in their archives."""

import pickle
import tempfile
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import lmdb
import numpy as np

from plmflow.benchmarks.peer.data import DATABASE
from plmflow.benchmarks.peer.examples import sequence_fields
from plmflow.benchmarks.peer.tasks import TASKS, Task
from plmflow.demo.archives import csv_of, write_tar, write_zip
from plmflow.demo.history import Protein

_SIZES = {"train": 48, "valid": 12, "test": 24}
_FAMILIES_A_TASK = 6
_HELIX, _STRAND = "AELMQKR", "VIYFWT"


def write_peer(folder: Path, families: list[list[Protein]], random: Random) -> None:
    for task in TASKS.values():
        chosen = random.sample(families, _FAMILIES_A_TASK)
        splits = {split: [_example(task, chosen, random) for _ in range(size)] for split, size in _SIZES.items()}
        if task.flip_table:
            rows = [
                example | {"set": "test" if split == "test" else "train", "validation": split == "valid" or ""}
                for split, examples in splits.items()
                for example in examples
            ]
            files = {f"splits/{task.flip_table}": csv_of(rows)}
        else:
            names = task.split_names.items()
            files = {
                f"{task.stem}/{task.stem}_{name}.lmdb/{DATABASE}": database_of(splits[ours]) for name, ours in names
            }
        (write_zip if task.archive.endswith(".zip") else write_tar)(folder / task.archive, files)


def database_of(records: Sequence[object]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        with lmdb.open(folder, sync=False) as database, database.begin(write=True) as writer:
            for key, value in [("num_examples", len(records)), *enumerate(records)]:
                writer.put(str(key).encode(), pickle.dumps(value, protocol=3))
        return (Path(folder) / DATABASE).read_bytes()


def _example(task: Task, families: list[list[Protein]], random: Random) -> dict[str, Any]:
    fields = sequence_fields(task)
    drawn = [random.randrange(len(families)) for _ in fields]
    # AAV's task is about a stretch far into its protein.
    example: dict[str, Any] = {
        field: "G" * task.kept[0] + random.choice(families[family]).sequence
        for field, family in zip(fields, drawn, strict=True)
    }
    if task.is_per_residue:
        labels = [0 if letter in _HELIX else 1 if letter in _STRAND else 2 for letter in example["primary"]]
        return example | {
            task.target: np.array(labels),
            "valid_mask": np.array([random.random() < 0.9 for _ in labels]),
        }
    if task.classes:
        return example | {task.target: int(sum(drawn) >= len(families)) if task.is_pair else drawn[0] % task.classes}
    value = round(sum(drawn) / len(families) + random.gauss(0, 0.1), 4)
    return example | {task.target: value if task.flip_table else np.array([value], np.float32)}
