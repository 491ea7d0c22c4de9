import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from plmflow.core.allocation import Allocation
from plmflow.homology.cascade import Cascade
from plmflow.sources.expectations import Expectations
from plmflow.splits.choose import choose
from plmflow.splits.config import SplitSettings
from plmflow.splits.filter import filter_shards, homologs_among, local_identities, removed_homologs, shard_files
from plmflow.splits.split import Collection, Split

from support.data import fasta, mutate, protein


def test_identity_counts_gaps_and_not_overhangs():
    whole = protein(0, 100)
    others = [whole[:40] + whole[50:], "WWWW" + whole[:50] + mutate(whole[50:60], 5) + whole[60:]]
    assert local_identities(others, [whole] * 2) == pytest.approx([0.9, 0.95])


def test_a_copy_of_the_test_set_and_a_bridge_to_validation_do_not_leak(tmp_path):
    test, valid = protein("test", 200), protein("valid", 60)
    relative, bridge = mutate(test, 40), mutate(test, 20) + valid
    # The relative's words lead to these pieces of it, although the test protein is its nearest homolog.
    pieces = [relative[:110] + protein("tail", 60), protein("head", 60) + relative[90:]]
    collections = []
    for name, sequences in (("input", [test, valid, relative, bridge, "MKV"]), ("given", [test, *pieces])):
        (tmp_path / f"{name}.fasta").write_text(fasta(enumerate(sequences)))
        files = [tmp_path / f"{name}.fasta"]
        collections.append(Collection.build(tmp_path / name, files, "uniref100", Expectations(), Allocation()))
    split = Split(tmp_path, SplitSettings(stages=["smith_waterman"], method="sequences", valid=1), *collections)
    choose(split, Allocation())
    filter_shards(split, Allocation())
    (findings,), shard, cascade = shard_files(split), split.source.sequences(), Cascade(split.settings, Allocation())
    named = pq.read_table(findings).filter(pc.field("stage") != "identical")["drawn_row"]
    assert set(split.drawn()["sequence"].take(named).to_pylist()) & set(pieces)
    (found,) = removed_homologs(split.drawn(), pq.read_table(findings), shard, cascade).to_pylist()
    assert (found["sequence"], found["identity"]) == (relative, pytest.approx(0.8, abs=0.02))
    counted = homologs_among(shard, pa.table({"sequence": pa.array([test], pa.large_string())}), cascade)
    assert sorted(counted["is_identical"].to_pylist()) == [False, False, True]
