import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import RECORDS
from plmflow.core.errors import PlmflowError
from plmflow.corpus.config import DecontaminationConfig
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.homology.hit_store import hit_files, search_once
from plmflow.homology.mmseqs import Mmseqs
from plmflow.homology.searcher import Pairs
from plmflow.ledger.database import connect

from support.data import mutate, protein

PAPER = DecontaminationConfig()
SEARCHER = Mmseqs(PAPER.evalue, PAPER.db_size, PAPER.sensitivity)
P, Q, PEPTIDE, COLLAGEN = protein("p", 200), protein("q", 200), "MKWVTFISL", "GPP" * 30


def substituted(sequence, sites):
    return "".join(("W" if letter != "W" else "A") if site in sites else letter for site, letter in enumerate(sequence))


TARGETS = {
    "copy": P,
    "at exactly 90%": substituted(P, range(5, 200, 10)),
    "with a gap": P[:100] + P[110:],
    "fragment": P[50:110],
    "inside a longer protein": protein(1, 300) + P + protein(2, 300),
    "inside a giant": protein(3, 110_000) + P + protein(4, 500),
    "peptide": PEPTIDE,
    "repeat": "GPP" * 31,
    **{f"variant {seed}": mutate(Q, 6, seed) for seed in range(400)},
    "just under 90%": substituted(P, {*range(5, 200, 10), 100}),
    "at 70%": substituted(P, range(10, 190, 3)),
    **{f"unrelated {seed}": protein(seed) for seed in range(10, 60)},
}
CLEAN = {name for name in TARGETS if name.startswith(("just under", "at 70", "unrelated"))}


def table_of(sequences):
    rows = [{"identifier": "x", "sequence": sequence} for sequence in sequences]
    return distinct_sequences([pa.RecordBatch.from_pylist(rows, RECORDS)])


def search(folder, searcher=SEARCHER, **options):
    targets = table_of(TARGETS.values())
    queries = table_of([P, Q, PEPTIDE, COLLAGEN])
    search_once(folder, searcher, queries, targets.to_batches(240), len(targets), Allocation(memory_mb=4000), **options)
    return folder


def kept(folder, settings=PAPER):
    with connect(Allocation()) as connection:
        connection.register("targets", table_of(TARGETS.values()))
        table = list_contaminated(connection, [folder], settings)
        rows = connection.execute(f"SELECT sequence FROM targets ANTI JOIN {table} USING (hi, lo)").fetchall()
    return {name for name, sequence in TARGETS.items() if (sequence,) in rows}


@pytest.fixture(scope="module")
def hits(tmp_path_factory):
    return search(tmp_path_factory.mktemp("hits") / "whole")


pytestmark = pytest.mark.xdist_group("search")


def test_every_planted_relative_goes_and_nothing_else(hits):
    assert kept(hits) == CLEAN


@pytest.mark.filterwarnings("error")
def test_a_pair_in_which_nothing_aligns_is_no_hit():
    queries, targets = pa.array([P, "A" * 60, "X" * 50]), pa.array([P, "X" * 50, Q])
    every_pair = Pairs(*np.divmod(np.arange(9), 3))
    found = pa.Table.from_batches(SEARCHER.search(queries, targets, Allocation(), every_pair))
    assert found.select(["query", "target", "identity"]).to_pylist() == [{"query": 0, "target": 0, "identity": 1}]


def test_a_coverage_threshold_spares_partial_matches(hits):
    spared = kept(hits, DecontaminationConfig(coverage=0.8)) - CLEAN
    assert spared == {"fragment", "inside a longer protein", "inside a giant"}


@pytest.mark.slow
def test_a_killed_search_resumes_at_its_shard_with_the_same_outcome(hits, tmp_path):
    searched = []

    class Killed(Mmseqs):
        def search(self, queries, targets, allocation):
            searched.append(len(targets))
            if len(searched) == 2:
                raise KeyboardInterrupt
            return super().search(queries, targets, allocation)

    searcher = Killed(PAPER.evalue, PAPER.db_size, PAPER.sensitivity)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path / "sharded", searcher, shard_residues=1000)
    search(tmp_path / "sharded", searcher, shard_residues=1000)
    search(tmp_path / "sharded", searcher, shard_residues=1000)
    assert searched == [240, 220, 220]
    assert kept(tmp_path / "sharded") == CLEAN
    order = [(name, "ascending") for name in ("query_hi", "hi")]
    whole, sharded = (pq.read_table(hit_files(folder)).sort_by(order) for folder in (hits, tmp_path / "sharded"))
    assert sharded["evalue"].to_pylist() == pytest.approx(whole["evalue"].to_pylist(), rel=0.01, abs=0)


def test_a_search_that_was_begun_with_one_version_does_not_go_on_with_another(tmp_path, monkeypatch):
    folder, version = tmp_path / "hits", SEARCHER.version()
    monkeypatch.setattr(Mmseqs, "search", lambda *_: iter(()))
    search(folder, shard_residues=1000)
    last = hit_files(folder)[-1]
    for path in (last, folder / "hits.json"):
        path.unlink()
    monkeypatch.setattr(Mmseqs, "version", lambda _: "20.abcde")
    with pytest.raises(PlmflowError, match=re.escape(f"begun with mmseqs {version}, and this job has 20.abcde")):
        search(folder, shard_residues=1000)
    assert not last.exists()
    monkeypatch.setattr(Mmseqs, "version", lambda _: version)
    search(folder, shard_residues=1000)
    assert last.exists()


def test_a_layer_with_nothing_new_needs_no_search(tmp_path):
    search_once(tmp_path / "none", SEARCHER, table_of([P]), [], 0, Allocation())
    assert kept(tmp_path / "none") == set(TARGETS)


def test_a_missing_program_is_named_with_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PlmflowError, match=r"mmseqs: this program is not on PATH\..*mmseqs2"):
        search(tmp_path / "hits")


@pytest.mark.parametrize(("changes", "is_spared"), [(200, True), (60, False)])
@pytest.mark.slow
def test_the_prefilter_is_spared_only_where_it_would_lead_to_no_hit(changes, is_spared, monkeypatch):
    queries, targets = pa.array([Q, P]), pa.array([protein(1), mutate(P, changes, 0), protein(2)])
    assert SEARCHER._are_few_and_unrelated(queries, targets, Allocation()) == is_spared
    monkeypatch.setattr("plmflow.homology.mmseqs._FEW_PAIRS", 0)
    assert sum(map(len, SEARCHER.search(queries, targets, Allocation()))) == (not is_spared)
