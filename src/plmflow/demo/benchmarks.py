"""Simulated benchmarks, in their publishers' formats.

Their labels follow from the simulated families and residues, so a model that has learnt the families does better.
"""

import math
import pickle
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path
from random import Random
from statistics import median, mode
from typing import Any

import lmdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.benchmarks.dgeb import tasks as dgeb
from plmflow.benchmarks.dgeb.tasks import LINK_COLUMNS
from plmflow.benchmarks.peer.data import DATABASE, sequence_fields
from plmflow.benchmarks.peer.tasks import TASKS, Task
from plmflow.benchmarks.proteingym.data import ARCHIVE, ASSAY_FOLDER, REFERENCE
from plmflow.demo.archives import NOTICE, csv_of, write_tar, write_zip
from plmflow.demo.history import FAMILIES, RESIDUES, Protein, Simulator
from plmflow.sources.folders import SIMULATED
from plmflow.sources.taxonomy import SPECIES_LIST

_YEARS = 5


def write_benchmarks(folder: Path, simulator: Simulator) -> None:
    """Write each benchmark in a subfolder. A new simulator gives proteins that its releases hold in various years."""
    proteins = simulator.releases(_YEARS)[-1]
    families: dict[int, list[Protein]] = defaultdict(list)
    for protein in {protein.sequence: protein for protein in proteins if protein.sequence[0] == "M"}.values():
        families[protein.family].append(protein)
    members = [families[family] for family in sorted(families)]
    for name in ("proteingym", "peer", "dgeb", "lineages"):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / SIMULATED).write_text(NOTICE)
    write_proteingym(folder / "proteingym", members, random.Random(0))
    write_peer(folder / "peer", members, random.Random(0))
    write_dgeb(folder / "dgeb", members, random.Random(0))
    write_taxonomy(folder / "lineages")


_CATEGORIES = ("Activity", "Binding", "Expression", "OrganismalFitness", "Stability")
_ASSAYS, _SITES, _SINGLES_A_SITE, _DOUBLES = 10, 16, 6, 20


def write_proteingym(folder: Path, families: list[list[Protein]], random: Random) -> None:
    """Write assays in which a substitution is as fit as its residue is common there in the family, with noise."""
    reference, files = [], {}
    for number in range(_ASSAYS):
        protein, columns = _member(families[number], random)
        # Two targets go on with other domains: one is cut to its alignment's range, and one needs a window.
        tail = "".join(family[0].sequence for family in families[-2:]) if number < 2 else ""
        sequence = protein.sequence + tail
        name = f"{protein.accession}_SIMULATED_{number + 1}"
        rows = _measurements(sequence, columns, random)
        files[f"{ASSAY_FOLDER}/{name}.csv"] = csv_of(rows)
        reference.append(
            {
                "DMS_id": name,
                "DMS_filename": f"{name}.csv",
                "UniProt_ID": protein.accession,
                "target_seq": sequence,
                "seq_len": len(sequence),
                "DMS_total_number_mutants": len(rows),
                "MSA_start": 1,
                "MSA_end": len(sequence if number else protein.sequence),
                "coarse_selection_type": _CATEGORIES[number % len(_CATEGORIES)],
            }
        )
    (folder / REFERENCE).write_bytes(csv_of(reference))
    write_zip(folder / ARCHIVE, files)


def _member(family: list[Protein], random: Random) -> tuple[Protein, list[Counter[str]]]:
    """Draw a member of a family, with each column's residues. Members of the commonest length need no aligning."""
    length = mode(len(protein.sequence) for protein in family)
    aligned = [protein for protein in family if len(protein.sequence) == length]
    columns = zip(*(protein.sequence for protein in aligned), strict=True)
    return random.choice(aligned), [Counter(column) for column in columns]


def _measurements(sequence: str, columns: list[Counter[str]], random: Random) -> list[dict[str, object]]:
    sites = sorted(random.sample(range(1, len(columns)), _SITES))
    others = {site: RESIDUES.replace(sequence[site], "") for site in sites}
    mutants = [{site: new} for site in sites for new in random.sample(others[site], _SINGLES_A_SITE)]
    mutants += [
        {site: random.choice(others[site]) for site in sorted(random.sample(sites, 2))} for _ in range(_DOUBLES)
    ]

    def effect(site: int, new: str) -> float:
        return math.log((columns[site][new] + 0.5) / (columns[site][sequence[site]] + 0.5))

    fitness = [round(sum(map(effect, mutant, mutant.values())) + random.gauss(0, 0.5), 4) for mutant in mutants]
    return [
        {
            "mutant": ":".join(f"{sequence[site]}{site + 1}{new}" for site, new in mutant.items()),
            "mutated_sequence": "".join(mutant.get(site, old) for site, old in enumerate(sequence)),
            "DMS_score": score,
            "DMS_score_bin": int(score >= median(fitness)),
        }
        for mutant, score in zip(mutants, fitness, strict=True)
    ]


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


Rows = list[dict[str, object]]


def write_dgeb(folder: Path, families: list[list[Protein]], random: Random) -> None:
    for task in dgeb.TASKS.values():
        for name, rows in _tables(task, families, random).items():
            data_set, split = (task.links, "train") if name == "links" else (task.proteins, name)
            path = folder / data_set / "data" / f"{split}-00000-of-00001.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(rows), path)


def _tables(task: dgeb.Task, families: list[list[Protein]], random: Random) -> dict[str, Rows]:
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
    """Draw a gene of a cluster. Two families' genes make clusters together, and some clusters have two classes."""
    pair = protein.family // 2
    classes = [f"class {pair % 3}", *(["class 3"] if pair % 2 else [])]
    return {
        "Entry": f"cluster {pair}.{len(protein.sequence) % 2}",
        "Sequence": protein.sequence,
        "class": ", ".join(classes),
    }


def _distance(first: Protein, second: Protein) -> float:
    """Return the share of two sequences' words of three residues that only one of them has."""
    words = [{text[start : start + 3] for start in range(len(text) - 2)} for text in (first.sequence, second.sequence)]
    return round(len(words[0] ^ words[1]) / len(words[0] | words[1]), 4)


# The domains are the real ones, since they are known by number.
_DOMAINS = [(2759, "Eukaryota", "E")] * 5 + [(2, "Bacteria", "B")] * 2 + [(2157, "Archaea", "A")]
_FAMILIES_IN = {"kingdom": 4, "phylum": 2, "class": 1, "species": 1}


def validation_header(protein: Protein) -> str:
    """Return a header like those of AMPLIFY's validation set, which are ACCESSION|ENTRY with no taxon."""
    return f"{protein.accession}|{protein.accession}_{_code(protein.family)} simulated"


def write_taxonomy(folder: Path) -> None:
    nodes, species = {1: (1, "no rank", "root")}, []
    for family in range(FAMILIES):
        domain, name, letter = _DOMAINS[family * len(_DOMAINS) // FAMILIES]
        nodes[parent := domain] = 1, "superkingdom", name
        for level, (rank, size) in enumerate(_FAMILIES_IN.items(), start=1):
            taxon = 90_000_000 + domain * 1000 + level * 100 + family // size
            nodes[taxon] = parent, rank, f"Simulated {rank} {letter}{family // size}"
            parent = taxon
        species.append(f"{_code(family)} {letter} {parent}: N={nodes[parent][2]}\n")
    tables: dict[str, list[tuple[object, ...]]] = {
        "nodes.dmp": [(taxon, parent, rank, "") for taxon, (parent, rank, _) in nodes.items()],
        "names.dmp": [(taxon, name, "", "scientific name") for taxon, (_, _, name) in nodes.items()],
        "merged.dmp": [],
    }
    dump = {name: "".join("\t|\t".join(map(str, row)) + "\t|\n" for row in rows) for name, rows in tables.items()}
    write_tar(folder / "taxdump.tar.gz", {name: text.encode() for name, text in dump.items()})
    (folder / SPECIES_LIST).write_text(f"{NOTICE}\n(1) Real organism codes\n\n{''.join(species)}")


def _code(family: int) -> str:
    return f"SIM{family:02d}"
