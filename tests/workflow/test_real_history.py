"""Seven real snapshots of Swiss-Prot's archaeal and viral proteins, built by the user's literal command on Slurm."""

import contextlib
import json
import re
import subprocess

import pyarrow.parquet as pq
import pytest
import yaml

from plmflow.pipeline.plan import jobs_named

from support.data import CHECKOUT, fasta, read_pairs, shared
from support.workdir import Workdir, build, current_plan, with_needs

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


def pretrain_for(study, command):
    """Other tests show that Snakemake trains. In this process it takes half the time, since torch is loaded once."""
    targets = study.run("bash", "-c", f"echo {command}").stdout.split()[1:]
    with contextlib.chdir(study.path):
        plan = current_plan()
        needed = with_needs(*jobs_named(plan, targets))
        for job in plan.jobs.values():
            if job in needed and job.rule in ("decay", "validate") and not job.output.exists():
                build(job)


def test_the_manuals_page_on_a_task_of_ones_own_runs_as_it_is_written(study, tmp_path):
    names = "oxidoreductase", "transferase", "hydrolase", "lyase", "isomerase", "ligase", "translocase"
    rows = [
        (*header.split()[:2], text)
        for header, text in read_pairs(shared("history/sprot_2025-12.fasta.gz"), whole_headers=True)
    ]
    lines = [
        f"{name},{text},{names[int(ec[0]) - 1]}\n" for name, ec, text in rows if ec[0].isdigit() and len(text) <= 250
    ]
    (tmp_path / "enzymes.csv").write_text("".join(["accession,sequence,label\n", *lines]))
    (tmp_path / "history").symlink_to(shared("history"))
    here, outputs = Workdir(tmp_path), []
    for kind, block in re.findall(r"```(sh|yaml)\n(.*?)```", (CHECKOUT / "docs/own-task.md").read_text(), re.DOTALL):
        if kind == "yaml":
            here.configure(**yaml.safe_load(block))
        elif block.startswith("plmflow init study"):
            # The fixture has run this very command, and has trained most of the models.
            here = study.copy(tmp_path / "study", symlinks=True)
        else:
            if block.startswith("snakemake"):
                pretrain_for(here, block.splitlines()[0])
            outputs.append(here.run("bash", "-ec", block).output)
    assert "639 rows: 639 kept" in outputs[0]
    assert len(re.findall(r"^20../replay\t[0-9.]+\t0\.[0-9]+$", outputs[1], re.MULTILINE)) == 7
    probe = here.json("results/copep/2025/replay.json")["probes"]["enzymes"]
    assert probe["with_homolog_in_train"] == 0 and probe["score"] > probe["chance"] == 239 / 639
    first = {text for _, text in read_pairs(shared("history/sprot_2014-04.fasta.gz"))}
    strata = here.json("results/exposure/scores/2014/replay.json")["test_sets"]["enzymes"]["strata"]
    # Decontamination keeps a few of them out of training.
    assert 0.9 < strata["exact"]["examples"] / sum(line.split(",")[1] in first for line in lines) <= 1
    clean, leaky = (here.json(f"results/leakage/{name}.json")["perplexity"] for name in ("clean", "leaky10x"))
    assert leaky["test"] / clean["test"] < leaky["valid"] / clean["valid"]
    assert len(here.json("results/leakage/comparison.json")["pairs"]) == 3
