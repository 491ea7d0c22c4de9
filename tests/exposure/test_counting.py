"""Counting, given the hits."""

import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plmflow.copep.plan import CopepPlan
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS
from plmflow.exposure.draws import draws_behind
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.relatives import Relatives
from plmflow.exposure.tally import tally_once
from plmflow.homology.mmseqs import Mmseqs
from plmflow.ledger.database import connect
from plmflow.ledger.layer import Layer
from plmflow.ledger.plan import LedgerPlan

from support.data import fasta, protein
from support.workdir import build, current_plan

OWN_METHOD = """
from plmflow.methods.base import Method, Term

class Lasting(Method):
    continues = False

    def terms(self):
        seen_twice = Term("replay", record_weight=lambda history: history.multiplicity - 1)
        return [seen_twice, Term("added"), Term("forget", -1)]
"""


@pytest.fixture
def only_copies(monkeypatch):
    """Identical sequences are found by their digests, with no program."""
    monkeypatch.setattr(Mmseqs, "search", lambda *_: iter(()))


@pytest.mark.parametrize("identity", ["record", "sequence"])
@pytest.mark.slow
def test_what_a_method_could_draw_is_what_its_corpora_hold(workdir, only_copies, identity):
    rng, proteins = random.Random(identity), [protein(index, 30) for index in range(60)]
    history = {
        year: [(f"{name}{index}", text) for index, text in enumerate(proteins) for name in "ab" if rng.random() < 0.35]
        for year in ("2020", "2021", "2022", "2023")
    }
    Path("lasting.py").write_text(OWN_METHOD)
    Path("mine.fasta").write_text(fasta(enumerate(proteins)))
    methods = dict.fromkeys(["replay", "random_labels", "single_year", "joint"])
    methods |= {"only_old": {"like": "replay", "weight": 1}, "lasting": {"file": "lasting.py"}}
    sections = {"ledger": {"identity": identity}, "exposure": {"test_sets": {"mine": "mine.fasta"}}}
    workdir.study(history, enumerate(proteins[:6]), methods=methods, **sections)
    build("results/exposure/mine.parquet")
    rows, plan, distinct = pq.read_table("results/exposure/mine.parquet").to_pylist(), current_plan(), set()

    def learnt(run):
        corpora = [corpus for corpus in run.corpora.values() if corpus.set_name != "forget"]
        for corpus in (corpus for corpus in corpora if not corpus.output.exists()):
            build(corpus)
        files = [file for corpus in corpora for file in corpus.folder().glob("*.parquet")]
        held = {text for file in files for text in pq.read_table(file)["sequence"].to_pylist()}
        return held | (learnt(run.parent) if run.parent else set())

    for year in history:
        for method in methods:
            found = [row for row in rows if (row["year"], row["method"]) == (year, method) and row["exact"]]
            expected = learnt(plan.of(CopepPlan).results[year, method].validations[0].run)
            assert {proteins[int(row["identifier"])] for row in found} == expected, (year, method)
            distinct.add(frozenset(expected))
    assert len(distinct) >= 8


def test_a_tuned_method_is_counted_before_its_weights_are_chosen(workdir):
    history = {year: [(year, protein(year))] for year in ("2020", "2021", "2022")}
    workdir.study(history, methods={"tuned_replay": {"like": "replay", "tuned": True}})
    run = current_plan().of(CopepPlan).results["2021", "tuned_replay"].validations[0].run
    assert run.objective.chooser
    draws = [(draw.position, draw.set_name) for draw in draws_behind(run, is_trained=False)]
    assert draws == [(0, "release"), (1, "novel"), (1, "replay")]


def test_millions_of_hits_are_counted_in_less_memory_than_they_take(workdir, monkeypatch):
    queries, targets = 100, 40_000

    def everything_is_related(self, asked, among, allocation):
        for query in range(len(asked) if len(asked) == queries else 0):
            rows, ones = np.arange(len(among)), np.ones(len(among))
            yield pa.record_batch([rows * 0 + query, rows, ones, (rows % 100 + 0.5) / 100, ones, ones], schema=HITS)

    monkeypatch.setattr(Mmseqs, "search", everything_is_related)
    Path("mine.fasta").write_text(fasta((index, protein(index)) for index in range(queries)))
    family = [(index, protein(index, 12)) for index in range(targets)]
    workdir.study({"2020": family}, exposure={"test_sets": {"mine": "mine.fasta"}})
    plan = current_plan()
    job = plan.job_for("results/exposure/mine.parquet").tally
    for need in job.needs:
        build(need)

    # The hits are 256 MB as columns, and DuckDB gets half of this.
    allocation, layers = Allocation(memory_mb=160), [Layer.open(plan.of(LedgerPlan).layers["2020"].folder())]
    folder = tally_once(layers, [job.searches[0].folder()], [], plan.study.config, allocation)
    with connect(allocation) as connection:
        relatives = Relatives(connection, QuerySet.open(job.queries.folder()), folder)
        counts = relatives.count(relatives.of_release(0)["release"])
    assert counts.relatives.tolist() == [[0, 4000, 20_000, 28_000, 40_000]] * queries
