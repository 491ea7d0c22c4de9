"""Seven real snapshots of Swiss-Prot's archaeal and viral proteins, built by the user's literal command on Slurm."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest

from support.data import fasta, read_pairs, shared
from support.workdir import Workdir

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def study(tmp_path_factory, cluster):
    flags = ["--releases", shared("history/releases.tsv"), "--validation", shared("history/validation.fasta")]
    workdir = Workdir(tmp_path_factory.mktemp("history")).init("--preset", "small", *flags)
    workdir.snakemake("--profile", "slurm", "results/copep/2025/replay.json", env=cluster, timeout=1800)
    workdir.snakemake("ledger")
    return workdir


def test_every_summary_is_the_expected_one(study):
    expected = json.loads(shared("history/expected.json").read_text())
    assert len(expected) == 7
    for year, counts in expected.items():
        assert counts.items() <= study.json(f"results/ledger/{year}/summary.json").items()


def test_the_model_learns_from_context(study):
    result = study.json("results/copep/2025/replay.json")
    assert 14.5 < result["validation"]["baseline"] < 15.5
    assert result["validation"]["perplexity"] <= result["validation"]["baseline"] - 0.1
    assert not result["simulated"]


def test_stock_mmseqs_finds_no_relative_in_any_corpus_and_few_others_are_lost(study, tmp_path):
    def exported(*flags):
        rows = study.run("plmflow", "export", "--year", "2025", "--set", "union", "--format", "tsv", *flags).stdout
        return {row.split("\t")[1] for row in rows.splitlines()}

    everything = sorted(exported())
    (tmp_path / "all.fasta").write_text(fasta(enumerate(everything)))
    validation = shared("history/validation.fasta")
    search = ["mmseqs", "easy-search", validation, "all.fasta", "hits.tsv", "tmp", "-a", "--max-seqs", "100000"]
    subprocess.run([*search, "--format-output", "target,fident"], cwd=tmp_path, check=True, capture_output=True)
    hits = [line.split("\t") for line in (tmp_path / "hits.tsv").read_text().splitlines()]
    relatives = {everything[int(target)] for target, identity in hits if float(identity) >= 0.9}
    relatives |= {sequence for _, sequence in read_pairs(validation)}
    files = study.path.glob("results/store/corpora/*/*.parquet")
    trained_on = {sequence for file in files for sequence in pq.read_table(file)["sequence"].to_pylist()}
    assert len(relatives) > 350
    assert not relatives & trained_on
    assert trained_on == exported("--decontaminated")
    assert len(set(everything) - trained_on - relatives) < 10
