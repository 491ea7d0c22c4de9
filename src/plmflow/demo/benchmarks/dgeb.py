"""Simulated DGEB data sets, laid out as on the hub."""

from itertools import combinations, pairwise
from pathlib import Path
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.benchmarks.dgeb.tasks import LINK_COLUMNS, TASKS, Task
from plmflow.demo.history import Protein

Rows = list[dict[str, object]]


def write_dgeb(folder: Path, families: list[list[Protein]], random: Random) -> None:
    for task in TASKS.values():
        for name, rows in _tables(task, families, random).items():
            data_set, split = (task.links, "train") if name == "links" else (task.proteins, name)
            path = folder / data_set / "data" / f"{split}-00000-of-00001.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(rows), path)


def _tables(task: Task, families: list[list[Protein]], random: Random) -> dict[str, Rows]:
    # Recall at 50 needs over 50 rows to be missed at all.
    drawn = [random.sample(family, 12 if task.kind == "recall" else 5) for family in families]
    train, test = ([protein for members in drawn for protein in members[part]] for part in (slice(3), slice(3, 5)))
    splits = dict(zip(task.splits, (train, test), strict=False))
    if task.kind in ("matching", "recall"):
        pairs = [pair for members in drawn for pair in zip(members[0::2], members[1::2], strict=False)]
        return {"train": [{"Seq1": first.sequence, "Seq2": second.sequence} for first, second in pairs]}
    if task.kind == "neighbours":
        labels = [int(gene.family == following.family) for gene, following in pairwise(train)] + [0]
        return {"train": [_row(gene) | {"Label": label} for gene, label in zip(train, labels, strict=True)]}
    if task.kind == "multi_label":
        return {split: [_gene_of_cluster(protein) for protein in proteins] for split, proteins in splits.items()}
    tables = {split: list(map(_row, proteins)) for split, proteins in splits.items()}
    if task.kind == "distances":
        links = [(first, second, _distance(first, second)) for first, second in combinations(train, 2)]
    elif task.kind == "retrieval":
        links = [(query, found, 100.0) for query in test for found in train if found.family == query.family]
    else:
        return tables
    cells = [(first.accession, second.accession, value) for first, second, value in links]
    return tables | {"links": [dict(zip(LINK_COLUMNS[task.kind], row, strict=True)) for row in cells]}


def _row(protein: Protein) -> dict[str, object]:
    return {"Entry": protein.accession, "Label": f"family {protein.family}", "Sequence": protein.sequence}


def _gene_of_cluster(protein: Protein) -> dict[str, object]:
    """Two families' genes make clusters together, and some clusters are of two classes."""
    pair = protein.family // 2
    classes = [f"class {pair % 3}", *(["class 3"] if pair % 2 else [])]
    return {
        "Entry": f"cluster {pair}.{len(protein.sequence) % 2}",
        "Sequence": protein.sequence,
        "class": ", ".join(classes),
    }


def _distance(first: Protein, second: Protein) -> float:
    """The share of their words of three residues that only one of them has."""
    words = [{text[start : start + 3] for start in range(len(text) - 2)} for text in (first.sequence, second.sequence)]
    return round(len(words[0] ^ words[1]) / len(words[0] | words[1]), 4)
