import csv
import random
from collections import Counter

import pyarrow.compute as pc
import pytest

from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.homology.cascade import LINKS, Cascade
from plmflow.homology.hit_store import storing_piece
from plmflow.sources.expectations import Expectations
from plmflow.splits.choose import choose
from plmflow.splits.clusters import clusters_folder, write_clusters
from plmflow.splits.config import SplitSettings
from plmflow.splits.filter import filter_shards, shard_files
from plmflow.splits.report import audit_split, read_audit
from plmflow.splits.sets import FASTA_NAMES, read_counts, sets_folder, write_sets
from plmflow.splits.split import Collection, Split

from support.data import fasta, mutate, protein, read_pairs

ONE = Allocation(memory_mb=4000)
QUICK = {"stages": ["smith_waterman"]}


def family(name, size, changes=30):
    return [(f"{name}.{index} a member", mutate(protein(name), changes, f"{name}{index}")) for index in range(size)]


def families(sizes):
    return [record for index, size in enumerate(sizes) for record in family(f"f{index}", size)]


def prepare(folder, records, test_set=None, **settings):
    folder.mkdir(exist_ok=True)
    collections = []
    for name, given in (("input", records), ("given", test_set)):
        if given:
            (folder / f"{name}.fasta").write_text(fasta(given))
            collections.append(
                Collection.build(folder / name, [folder / f"{name}.fasta"], "uniref100", Expectations(), ONE)
            )
    return Split(folder, SplitSettings(**settings), *collections)


def finish(split, allocation=ONE):
    """Each set's (header, sequence) pairs, and the rows of removed.tsv."""
    choose(split, allocation)
    filter_shards(split, allocation)
    write_sets(split, allocation)
    files = {name: sets_folder(split) / file for name, file in FASTA_NAMES.items()}
    sets = {name: read_pairs(path, whole_headers=True) if path.stat().st_size else [] for name, path in files.items()}
    with (sets_folder(split) / "removed.tsv").open() as file:
        return sets, list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def assert_accounted_for(records, sets, removed):
    headers = [header for pairs in sets.values() for header, _ in pairs]
    headers += [f"{row['identifier']} {row['description']}".strip() for row in removed]
    assert Counter(headers) == Counter(header for header, _ in records)
    assert all(pair in records for pairs in sets.values() for pair in pairs)


def assert_no_family_is_shared(sets):
    names = [{header.partition(".")[0] for header, _ in pairs} for pairs in sets.values()]
    assert sum(map(len, names)) == len(set().union(*names))


@pytest.mark.parametrize("method", ["components", "sequences"])
@pytest.mark.parametrize("seed", range(3))
def test_sets_have_the_sizes_asked_for_and_share_no_family(tmp_path, method, seed):
    records = families([1] * 30 + [2, 3, 4, 5, 8] * 4 + [40])
    records += records[:60:3]
    sets, removed = finish(prepare(tmp_path, records, method=method, valid=10, test=0.1, seed=seed, **QUICK))
    assert (len(sets["valid"]), len(sets["test"])) == (10, 18)
    assert_accounted_for(records, sets, removed)
    assert_no_family_is_shared(sets)
    held = {header.split()[0]: name for name in ("valid", "test") for header, _ in sets[name]}
    for row in removed:
        assert row["partner"].partition(".")[0] == row["identifier"].partition(".")[0]
        assert held[row["partner"]] == row["partner_set"] and float(row["evalue"]) <= 0.01
    assert method == "sequences" or {row["stage"] for row in removed} <= {"duplicate"}


def test_a_giant_component_is_cut_only_as_far_as_it_must_be(tmp_path):
    records = families([1] * 4 + [30] * 5)
    sets, removed = finish(prepare(tmp_path, records, valid=3, test=3, **QUICK))
    assert_accounted_for(records, sets, removed)
    assert_no_family_is_shared(sets)
    assert {f"f{index}.0 a member" for index in range(4)} <= {header for header, _ in sets["valid"] + sets["test"]}
    assert len(removed) in (30 - 2, 2 * (30 - 1))


def test_large_families_are_held_out_whole_as_far_as_they_fit(tmp_path):
    sets, removed = finish(prepare(tmp_path, families([60] * 6), valid=60, test=70, **QUICK))
    assert_no_family_is_shared(sets)
    assert (len(sets["train"]), len(removed)) == (180, 50)


@pytest.mark.parametrize("method", ["components", "sequences"])
def test_a_fusion_never_bridges_two_sets(tmp_path, method):
    records = []
    for index in range(8):
        a, b = protein(f"a{index}"), protein(f"b{index}")
        records += [(f"{index}.A", a), (f"{index}.B", b), (f"{index}.AB", a + b)]
    sets, _ = finish(prepare(tmp_path, records, method=method, valid=3, test=6, **QUICK))
    place = {header: name for name, pairs in sets.items() for header, _ in pairs}
    for index in range(8):
        if fused := place.get(f"{index}.AB"):
            assert {place.get(f"{index}.{part}", fused) for part in "AB"} == {fused}


@pytest.mark.parametrize("method", ["components", "sequences"])
@pytest.mark.slow
def test_order_threads_and_shards_change_nothing(tmp_path, method):
    # From close relatives to ones that no program finds, so that some are borderline.
    records = [record for index in range(12) for record in family(f"f{index}", 5, changes=35 + 2 * index)]
    records += [(f"decoy.{index}", protein(index)) for index in range(40)]
    settings = {"method": method, "valid": 6, "test": 12}
    one = prepare(tmp_path / "one", records, **settings)
    eight = prepare(tmp_path / "eight", random.Random(0).sample(records, 100), shard_residues=1500, **settings)
    assert (len(shard_files(one)), len(shard_files(eight))) == (1, 8)
    assert finish(one) == finish(eight, Allocation(threads=2, memory_mb=4000))


def test_the_share_without_a_homolog_is_that_of_a_sample_of_a_large_held_out_set(tmp_path):
    split = prepare(tmp_path, families([1] * 300 + [2] * 150), method="sequences", valid=10, test=300, **QUICK)
    sets, _ = finish(split)
    alone = {
        name: {text for header, text in pairs if int(header[1:].split(".")[0]) < 300} for name, pairs in sets.items()
    }
    first = split.drawn().filter(pc.field("held_in") == "test")["sequence"][:200].to_pylist()
    counted = read_counts(split)["drawn"]
    assert (counted["test"]["followed"], counted["test"]["alone"]) == (200, len(alone["test"] & set(first)))
    assert (counted["valid"]["followed"], counted["valid"]["alone"]) == (10, len(alone["valid"]))


def test_the_audit_finds_what_a_broken_search_lets_through(tmp_path, monkeypatch):
    for search in ("links", "any_link"):
        monkeypatch.setattr(Cascade, search, lambda *_: LINKS.empty_table())
    split = prepare(tmp_path, family("one", 9, changes=10), valid=2, test=3, **QUICK)
    finish(split)
    audit_split(split, ONE)
    audit = read_audit(split)
    assert (audit["verdict"], audit["matches"], audit["pairs"]) == ("leaks", 2 * 3 + 2 * 4 + 3 * 4, 26)


def test_clusters_do_not_depend_on_the_inputs_order(tmp_path):
    records = family("close", 20, changes=3) + family("far", 3) + [("x", "MKWVTFISL"), ("y", "MKWVTFISL")]
    outputs = []
    for name, ordered in (("forward", records), ("reversed", records[::-1])):
        split = prepare(tmp_path / name, ordered, valid=0, test=0, **QUICK)
        finish(split)
        write_clusters(split, "train", ONE)
        outputs.append(
            [(clusters_folder(split, "train") / file).read_text() for file in ("train.fasta", "train.clusters.tsv")]
        )
    assert outputs[0] == outputs[1]
    table = dict(line.split("\t")[::-1] for line in outputs[0][1].splitlines()[1:])
    assert len(table) == 25 and table["y"] == "x" and len({table[f"close.{index}"] for index in range(20)}) == 1
    assert sorted(line[1:].split()[0] for line in outputs[0][0].splitlines()[::2]) == sorted(set(table.values()))
    assert len(set(table.values())) == 5


def test_phmmers_clusters_ask_for_identity_in_one_domain_and_for_no_coverage(tmp_path):
    domain = protein("domain", 100)
    test_set = [("long", protein(1, 200) + domain), ("short", mutate(domain, 30)), ("far", mutate(domain, 60, 1))]
    split = prepare(tmp_path, families([1]), test_set, valid=0, test_clustering="phmmer", **QUICK)
    finish(split)
    write_clusters(split, "test", ONE)
    lines = (clusters_folder(split, "test") / "test.clusters.tsv").read_text().splitlines()
    assert sorted(lines[1:]) == ["far\tfar", "long\tlong", "long\tshort"]


def test_nothing_that_search_tools_miss_or_rewrite_leaks_into_an_own_test_set(tmp_path):
    p, q, long_name = protein("p"), protein("q"), "n" * 60
    test_set = [("t", p), ("peptide", "MKWVTFISL"), ("collagen", "GPP" * 13), ("q", q), ("tiny", "MK")]
    leaks = {
        "sp|P00001|A_HUMAN": (p, "identical", "t"),
        "ABC12345.1": (mutate(p, 40), "smith_waterman", "t"),
        long_name: (mutate(p, 41), "smith_waterman", "t"),
        "giant": (protein("before", 57_950) + p + protein("after", 41_931), None, "t"),
        "same_peptide": ("MKWVTFISL", "identical", "peptide"),
        "holds_peptide": (protein(1, 50) + "MKWVTFISL" + protein(2, 50), "near_copy", "peptide"),
        "shorter_collagen": ("GPP" * 12, None, "collagen"),
        "same_tiny": ("MK", "identical", "tiny"),
        **{f"variant{seed}": (mutate(q, 10, seed), "near_copy", "q") for seed in range(400)},
    }
    innocent = [
        ("a", "GATTACA"),
        ("uc7", protein(7)),
        ("7", protein(8)),
        ("rare", protein(9) + "JUOBZX"),
        ("x", "X" * 50),
    ]
    records = innocent + [(name, sequence) for name, (sequence, _, _) in leaks.items()]
    sets, removed = finish(prepare(tmp_path, records, test_set, method="sequences", valid=1))
    assert sorted(sets["test"]) == sorted(test_set)
    assert sorted(sets["train"] + sets["valid"]) == sorted(innocent)
    assert ("a", "GATTACA") in sets["train"]
    for row in removed:
        _, stage, partner = leaks[row["identifier"]]
        assert (row["stage"], row["partner"]) == (stage or row["stage"], partner)
    assert len(removed) == len(leaks)


def test_components_that_touch_an_own_test_set_are_not_drawn(tmp_path):
    sets, removed = finish(
        prepare(tmp_path, families([2] * 6), family("f0", 3)[2:] + family("f1", 3)[2:], valid=4, **QUICK)
    )
    assert_no_family_is_shared(sets)
    assert sorted(row["identifier"] for row in removed) == ["f0.0", "f0.1", "f1.0", "f1.1"]


@pytest.mark.parametrize("method", ["components", "sequences"])
def test_finished_searches_survive_a_kill(tmp_path, monkeypatch, method):
    records, settings = (
        families([1] * 10 + [6] * 5),
        {"method": method, "valid": 3, "test": 7, "shard_residues": 600, **QUICK},
    )
    calls, limit = [], [10**6]

    def counted(*arguments):
        if len(calls) == limit[0]:
            raise KeyboardInterrupt
        calls.append(None)
        return storing_piece(*arguments)

    for step in ("holdout", "filter"):
        monkeypatch.setattr(f"plmflow.splits.{step}.storing_piece", counted)
    expected, needed = finish(prepare(tmp_path / "whole", records, **settings)), len(calls)
    calls.clear()
    for limit[0] in range(1, needed):
        with pytest.raises(KeyboardInterrupt):
            finish(prepare(tmp_path / "killed", records, **settings))
    limit[0] = needed
    assert finish(prepare(tmp_path / "killed", records, **settings)) == expected


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (families([1] * 4), "the input has only 4 distinct"),
        (families([30]), "homologs of the other set"),
        (families([15, 15]), "none is left for train"),
        ([(index, protein(index, 10)) for index in range(30)], "30 are too short or repetitive"),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("method", ["components", "sequences"])
def test_sizes_that_cannot_be_had_are_explained(tmp_path, records, message, method):
    with pytest.raises(InputError, match=message):
        finish(prepare(tmp_path, records, method=method, valid=2, test=2, **QUICK))
