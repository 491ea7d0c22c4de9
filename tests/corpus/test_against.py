"""`decontamination.against`, checked by stock MMseqs2 and by the exposure study."""

import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from plmflow.corpus.plan import CorpusPlan

from support.benchmarks import read_csv, simulated
from support.data import fasta, mutate, protein
from support.workdir import build, current_plan

pytestmark = pytest.mark.slow


def test_no_corpus_holds_a_relative_of_an_assay_or_of_her_own_proteins(workdir):
    shutil.copytree(simulated("proteingym"), "proteingym")
    (reference,) = Path("proteingym").glob("DMS_substitutions.csv*")
    assays = [row["target_seq"] for row in read_csv(reference)][:4]
    mine = protein("mine")
    near = [assays[0], mutate(assays[1], len(assays[1]) // 20), assays[2][:45] + protein(0, 60), mutate(mine, 6)]
    far = [mutate(assays[0], len(assays[0]) // 4), protein(1), protein(2)]
    Path("mine.fasta").write_text(fasta([("mine", mine)]))
    Path("extra.fasta").write_text(fasta(enumerate([mutate(assays[3], 2), protein(3)])))
    workdir.study(
        {"1": list(enumerate(near + far))},
        benchmarks={"proteingym": {"source": "proteingym"}},
        datasets={"extra": {"source": "extra.fasta"}},
        data={"mix": {"extra": 0.25}},
        exposure={"sensitivity": 4},
    )
    validation = current_plan().of(CorpusPlan).validation_set.key
    workdir.configure(decontamination={"against": ["proteingym", "mine.fasta"]})
    assert current_plan().of(CorpusPlan).validation_set.key == validation

    build("results/copep/1/continual.json")
    files = Path("results/store/corpora").glob("*/*.parquet")
    trained_on = [sequence for file in files for sequence in pq.read_table(file)["sequence"].to_pylist()]
    assert sorted(trained_on) == sorted([*far, protein(3)])
    Path("corpora.fasta").write_text(fasta(enumerate(trained_on)))
    Path("queries.fasta").write_text(fasta(enumerate([*assays, mine])))
    search = ["mmseqs", "easy-search", "queries.fasta", "corpora.fasta", "hits.tsv", "tmp", "-a", "--threads", "1"]
    subprocess.run([*search, "--format-output", "fident"], check=True, capture_output=True)
    assert 0.7 < max(map(float, Path("hits.tsv").read_text().split())) < 0.9

    assert "exposure_search" not in build("results/exposure/proteingym.parquet")
    table = pq.read_table("results/exposure/proteingym.parquet").to_pylist()
    close = {of: sum(row["relatives_90"] for row in table if row["among"] == of) for of in ("release", "training")}
    assert close["release"] >= 2 and close["training"] == 0
