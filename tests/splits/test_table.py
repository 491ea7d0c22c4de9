import csv
import gzip
import json
import random
from collections import Counter, defaultdict
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from plmflow.splits.table.balance import deal
from plmflow.splits.table.cut import pieces_within

from support.data import fasta, mutate, protein, read_pairs, shared
from support.workdir import plmflow

QUICK = ("--stages", "smith_waterman", "--audit", 0)
HEADER = ["family", "sequence", "label", "note"]


def families(sizes, changes=30):
    return [
        [f"f{index}", mutate(protein(index), changes, f"{index}.{row}"), "abbc"[index % 4], f'row {row}, "é"']
        for index, size in enumerate(sizes)
        for row in range(size)
    ]


def write(rows, header=HEADER, name="in.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return name


def split(capfd, file, *flags):
    err = plmflow(capfd, "split", file, "--out", "out", *flags).err
    with Path("out/split.csv").open(newline="", encoding="utf-8") as table:
        return list(csv.reader(table)), json.loads(Path("out/report.json").read_text()), err


def sets_of_families(rows):
    sets = defaultdict(set)
    for family, *_, own in rows:
        sets[family] |= {own} - {""}
    return sets


@pytest.mark.parametrize("flags", [QUICK, ("--identity", 0.3)])
def test_whole_families_go_to_folds_of_even_size_and_even_labels_with_every_cell_kept(workdir, capfd, flags):
    rows = families([6] * 8 + [3] * 16 + [1] * 48)
    rows += rows[:144:24]
    random.Random(0).shuffle(rows)
    (header, *out), report, err = split(capfd, write(rows), "--folds", 3, "--stratify", "label", *flags)
    assert header == [*HEADER, "fold"] and [row[:-1] for row in out] == rows
    assert all(len(sets) == 1 for sets in sets_of_families(out).values())
    counts = Counter((row[-1], row[2]) for row in out)
    for label, total in Counter(row[2] for row in rows).items():
        assert all(abs(counts[fold, label] - total / 3) <= 1 for fold in "123")
    for fold, of in report["sets"].items():
        assert of["labels"]["classes"] == {label: counts[fold, label] for label in "abc"}
        assert abs(of["rows"] - 50) <= 1 and 0.05 < of["nearest_identity"]["highest"] < 0.3
    assert "150 rows: 150 kept, 0 removed" in err


def test_numbers_are_even_by_quantile_and_her_own_column_split_is_kept(workdir, capfd):
    rows = [["old", protein(row, 80), f"{row / 10}", "=1+1"] for row in range(200)]
    flags = "--valid", 20, "--test", 0.2, "--stratify", "label"
    (header, *out), _, _ = split(capfd, write(rows, ["Split", *HEADER[1:]]), *flags, *QUICK)
    assert header == ["input_Split", *HEADER[1:], "split"] and (out[0][0], out[0][3]) == ("old", "'=1+1")
    for decile in range(10):
        assert Counter(row[-1] for row in out[20 * decile :][:20]) == {"train": 14, "valid": 2, "test": 4}


def test_a_giant_component_loses_only_the_fusions_that_hold_it_together(workdir, capfd):
    rows = families([10] * 6)
    rows += [["fusion", protein(index) + protein(index + 1), "a", ""] for index in range(5)]
    (_, *out), report, err = split(capfd, write(rows), "--folds", 3, *QUICK)
    assert [row[0] for row in out if not row[-1]] == ["fusion"] * 2
    assert all(len(sets) == 1 for name, sets in sets_of_families(out).items() if name != "fusion")
    assert (report["sizes"], report["largest_component"]) == (
        {"input": 65, "1": 21, "2": 21, "3": 21, "removed": 2},
        65,
    )
    assert "65 rows: 63 kept, 2 removed" in err and report["labels"] == {"classes": {"a": 25, "b": 30, "c": 10}}


def test_a_giant_is_cut_further_if_its_labels_would_fill_a_fold(workdir, capfd):
    rows = [[name, text, "ab"[int(name[1:]) > 5], ""] for name, text, *_ in families([6] * 6 + [1] * 48)]
    rows += [["fusion", protein(index) + protein(index + 1), "a", ""] for index in range(5)]
    (_, *out), report, _ = split(capfd, write(rows), "--folds", 3, "--stratify", "label", *QUICK)
    assert [row[0] for row in out if not row[-1]] == ["fusion"] * 2
    assert [of["labels"]["classes"] for of in report["sets"].values()] == [{"a": 13, "b": 16}] * 3


def fewest_removed(edges, count, share):
    for removed in range(count):
        for kept in combinations(range(count), count - removed):
            pieces = {node: {node} for node in kept}
            for a, b in (edge for edge in edges if {*edge} <= pieces.keys()):
                pieces |= dict.fromkeys(joined := pieces[a] | pieces[b], joined)
            if (largest := max(map(len, pieces.values()))) <= np.ceil(share / (1 - share) * (len(kept) - largest)):
                return removed
    return count


def test_cuts_are_valid_and_near_the_best_that_brute_force_finds():
    excess = []
    for seed in range(12):
        rng = random.Random(seed)
        edges = [(a, b) for a, b in combinations(range(12), 2) if rng.random() < (0.8 if a // 4 == b // 4 else 0.06)]
        graph = sparse.csr_array((np.ones(len(edges), bool), np.transpose(edges)), (12, 12))
        pieces = pieces_within(graph + graph.T, np.ones(12, np.int64), 0.4)
        assert all(pieces[a] == pieces[b] or min(pieces[[a, b]]) < 0 for a, b in edges)
        excess.append(np.sum(pieces < 0) - fewest_removed(edges, 12, 0.4))
    assert min(excess) == 0 and np.mean(excess) <= 0.5


@pytest.mark.parametrize("seed", range(5))
def test_dealing_is_nearly_as_even_as_the_best_of_all_deals(seed):
    counts = np.random.default_rng(seed).integers(1, 30, (8, 2))

    def imbalance(sets):
        loads = np.array([counts[np.equal(sets, own)].sum(axis=0) for own in range(3)])
        return np.abs(loads / counts.sum(axis=0) - 1 / 3).max()

    best = min(map(imbalance, product(range(3), repeat=8)))
    assert imbalance(deal(counts, np.full(3, 1 / 3), seed)) <= best + 0.03


def test_a_table_is_thinned_only_on_request_and_then_says_so(workdir, capfd):
    write(families([3] * 20, changes=1))
    assert all(row[-1] for row in split(capfd, "in.csv", "--valid", 0, "--test", 15, *QUICK)[0])
    (_, *out), _, err = split(capfd, "in.csv", "--valid", 0, "--test", 15, "--train-identity", 0.9, *QUICK)
    assert Counter(row[-1] for row in out) == {"train": 15, "test": 15, "": 30}
    assert "60 rows: 30 kept, 0 removed to cut a family that was too large, 30 thinned out" in err


def test_a_small_set_gets_a_whole_family_and_nothing_stays_of_an_earlier_split(workdir, capfd):
    Path("out").mkdir()
    for name in ("report.json", "train.fasta", "notes.txt"):
        Path("out", name).touch()
    # Only after this first split is the report ours, and with it the files that a split could have left.
    split(capfd, write(families([15] * 8)), *QUICK)
    assert Path("out/train.fasta").exists()
    _, report, err = split(capfd, write(families([15] * 8)), "--stratify", "label", *QUICK)
    assert report["sizes"] == {"input": 120, "train": 90, "valid": 15, "test": 15, "removed": 0}
    assert "cannot give test the 5% of the rows" in err and "the labels are uneven" in err
    assert {path.name for path in Path("out").iterdir()} == {"report.json", "split.csv", "notes.txt"}


def test_the_split_does_not_depend_on_how_the_table_was_saved_or_ordered(workdir, capfd):
    rows, flags = families([3] * 6 + [1] * 12), ("--folds", 3, "--stratify", "label", *QUICK)
    expected = sorted(split(capfd, write(rows), *flags)[0])
    pq.write_table(pa.table(list(zip(*rows, strict=True)), HEADER), "in.parquet")
    Path("in.csv.gz").write_bytes(gzip.compress(b"My assay\n\n" + Path("in.csv").read_bytes()))
    for file in (
        write(rows[::-1], name="excel.csv", encoding="cp1252", delimiter=";"),
        write(rows, name="unicode.txt", encoding="utf-16", delimiter="\t"),
        "in.parquet",
        "in.csv.gz",
    ):
        assert sorted(split(capfd, file, *flags)[0]) == expected
    renamed = split(capfd, write(rows, ["family", "AA", "label", "note"]), *flags, "--sequence-column", "aa")[0]
    assert sorted(renamed[1:]) == [row for row in expected if row[0] != "family"]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (
            families([700], changes=2),
            [],
            "100% of the rows, with a median identity of 97%, so they are variants of one",
        ),
        (families([20, 20]), [], "cannot be split into 3 sets without relatives across them: its proteins form 2"),
        ([*families([1] * 9), ["x", "nan", "a", ""]], [], "in.csv, row 11: the row has no sequence"),
        ([*families([1] * 9), ["x", "MKV", "A", ""]], ["--stratify", "label"], "row 11: label has both 'A' and 'a'"),
        (families([1] * 9), ["--stratify", "labl"], "there is no column 'labl'. Did you mean 'label'?"),
        (families([1] * 9), ["--identity", 30], "--identity: '30' should be less than 1"),
        (families([1] * 9), ["--test", 2], "folds take the place of --valid and --test"),
    ],
    ids=range(7),
)
def test_what_cannot_be_split_is_explained(workdir, capfd, rows, flags, message):
    assert message in plmflow(capfd, "split", write(rows), "--out", "out", "--folds", 3, *QUICK, *flags, status=2).err
    assert not Path("out/split.csv").exists()


def test_the_audit_takes_tables_and_an_identity(workdir, capfd):
    write([["a", protein(0), "E. coli"], ["", protein(1), ""]], ["name", "sequence", "taxon"])
    Path("other.fasta").write_text(fasta([("near", "M" + mutate(protein(1)[1:-1], 30) + "W")]))
    row, name, test, value = plmflow(capfd, "audit", "in.csv", "other.fasta", "--identity", 0.7, status=1).out.split()
    assert (row, name, test, float(value)) == ("row_3", "near", "identity", pytest.approx(0.75, abs=0.03))
    assert plmflow(capfd, "audit", "in.csv", "other.fasta", "--identity", 0.8).out == ""


@pytest.mark.slow
def test_real_mini_proteins_are_held_out_with_their_mutants(workdir, capfd):
    with gzip.open(shared("peer/stability.csv.gz"), "rt") as file:
        first = [row["primary"] for row in csv.DictReader(file)][:20]
    Path("in.fasta").write_text(fasta(enumerate([*first, *(mutate(text, 1) for text in first)])))
    err = plmflow(capfd, "split", "in.fasta", "--out", "out", "--valid", 4, "--test", 8, *QUICK).err
    sets = [
        {int(name) for name, _ in read_pairs(Path(f"out/{of}.fasta"))} for of in ("train.full", "valid", "test.full")
    ]
    assert [len(held) for held in sets[1:]] == [4, 8]
    assert all({row % 20 for row in a}.isdisjoint(row % 20 for row in b) for a, b in combinations(sets, 2))
    thinned = len(sets[0]) - len(read_pairs(Path("out/train.fasta")))
    assert thinned and f"thinned out: {thinned} that are only in train.full.fasta" in err
