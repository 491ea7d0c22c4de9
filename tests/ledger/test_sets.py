import tarfile
import tempfile
from pathlib import Path
from typing import get_args

import pyarrow as pa
import pytest
import xxhash
from Bio.SeqIO.FastaIO import SimpleFastaParser
from hypothesis import given, settings
from hypothesis import strategies as st

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import RECORDS
from plmflow.core.values import SetName
from plmflow.ledger import ingest
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import connect
from plmflow.ledger.ingest import build_layer
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.sets import RecordSet, summarise
from plmflow.sources.reader import SourceReader

from support.data import extract, protein, shared
from support.oracle import Oracle

ALLOCATION = Allocation()

# Few names and few sequences, so that renames, returns, shared names and duplicates all come about.
records = st.tuples(st.sampled_from(["a", "b", "it's", "é"]), st.sampled_from([protein(n, 9) for n in range(6)]))
layers = st.tuples(st.lists(records, min_size=1, max_size=14), st.sampled_from([1, 2, 4]))


def layer_of(folder, pairs, parent=None, partitions=None, allocation=ALLOCATION):
    rows = [{"identifier": identifier, "sequence": sequence} for identifier, sequence in pairs]
    batches = pa.Table.from_pylist(rows, RECORDS).to_batches(max_chunksize=5)
    return build_layer(folder, parent and parent.folder, lambda _: batches, allocation, partitions)


def rows_of(batches):
    return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]


def assert_agrees(connection, history, oracle, options, other=None, other_pairs=None):
    t = len(history) - 1
    assert oracle.summary(t).items() <= summarise(connection, history, options).items()
    for name in get_args(SetName):
        if name != "intersection" or other:
            chosen = RecordSet(name, history, options, other)
            assert sorted(rows_of(chosen.records(connection))) == oracle.rows(name, t, other_pairs), name
            weighted = [row[2:] for row in rows_of(chosen.weighted_sequences(connection))]
            in_digest_order = sorted(oracle.weights(name, t, other_pairs).items(), key=digest_of_first)
            assert weighted == in_digest_order, name


def digest_of_first(pair):
    return xxhash.xxh3_128_intdigest(pair[0].encode())


@pytest.mark.parametrize("multiplicity", ["count", "streak"])
@pytest.mark.parametrize("identity", ["record", "sequence"])
@settings(max_examples=12)
@given(st.lists(layers, min_size=1, max_size=5), layers)
@pytest.mark.slow
def test_every_set_agrees_with_brute_force(identity, multiplicity, releases, dataset):
    options = LedgerConfig(identity=identity, multiplicity=multiplicity)
    oracle = Oracle([pairs for pairs, _ in releases], identity, multiplicity)
    with tempfile.TemporaryDirectory() as scratch, connect(ALLOCATION) as connection:
        other, layer = layer_of(Path(scratch) / "dataset", dataset[0], partitions=dataset[1]), None
        for index, (pairs, partitions) in enumerate(releases):
            layer = layer_of(Path(scratch) / str(index), pairs, layer, partitions)
        history = with_ancestors(layer.folder)
        # Each sequence is stored once.
        assert sum(layer.sequences for layer in history) == len({s for pairs, _ in releases for _, s in pairs})
        for end in {len(history), (len(history) + 1) // 2}:
            assert_agrees(connection, history[:end], oracle, options, other, dataset[0])


def test_a_streak_is_the_latest_unbroken_run(tmp_path):
    layer, kept = None, ("kept", protein(0))
    for index, present in enumerate("xxx xx "):
        layer = layer_of(tmp_path / str(index), [kept, ("p", protein(1))] if present == "x" else [kept], layer)
    with connect(ALLOCATION) as connection:
        union = RecordSet("union", with_ancestors(layer.folder), LedgerConfig(multiplicity="streak"))
        assert {row[0]: row[2] for row in rows_of(union.records(connection))} == {"kept": 7, "p": 2}


@pytest.mark.slow
def test_threads_runs_and_the_papers_partition_count_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_RUN_BYTES", 2000)
    releases = [[(f"p{n}", protein(n)) for n in numbers] for numbers in (range(300), range(100, 400))]
    first = layer_of(tmp_path / "1", releases[0], None, 256, Allocation(threads=2))
    second = layer_of(tmp_path / "2", releases[1], first, 16, Allocation(threads=2))
    with connect(ALLOCATION) as connection:
        forget = RecordSet("forget", [first, second], LedgerConfig())
        assert sorted(rows_of(forget.records(connection))) == Oracle(releases).rows("forget", 1)


@pytest.mark.slow
def test_the_real_yeast_history(tmp_path):
    with tarfile.open(shared("history_yeast.tar.xz")) as archive:
        extract(archive, tmp_path / "yeast")
    releases, layer = [], None
    for path in sorted((tmp_path / "yeast").rglob("*.fasta")):
        with path.open(encoding="utf-8-sig") as file:
            releases.append([(header.split()[0], sequence) for header, sequence in SimpleFastaParser(file)])
        layer = build_layer(
            tmp_path / path.stem, layer and layer.folder, lambda _, path=path: SourceReader([path]), ALLOCATION
        )
    assert len(releases) == 7
    history, oracle = with_ancestors(layer.folder), Oracle(releases)
    with connect(ALLOCATION) as connection:
        summaries = [summarise(connection, history[: t + 1], LedgerConfig()) for t in range(7)]
        assert_agrees(connection, history, oracle, LedgerConfig())
    assert all(oracle.summary(t).items() <= summary.items() for t, summary in enumerate(summaries))
    assert summaries[1]["records"] - summaries[2]["records"] == 672


def test_duckdb_is_held_to_the_allocation(tmp_path):
    with connect(Allocation(threads=1, memory_mb=500, scratch=tmp_path)) as connection:
        query = "SELECT current_setting('threads'), current_setting('memory_limit'), current_setting('temp_directory')"
        threads, memory, spill = connection.execute(query).fetchone()
    assert (threads, memory) == (1, "238.4 MiB")
    assert Path(spill).parent == tmp_path
    assert list(tmp_path.iterdir()) == []
