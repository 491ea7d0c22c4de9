import shutil
import sys
from pathlib import Path

import pytest

from plmflow.corpus.plan import CorpusPlan

from support.data import CHECKOUT, protein
from support.workdir import Workdir, current_plan, with_needs

pytestmark = pytest.mark.slow


@pytest.fixture
def study(workdir):
    workdir.init("--preset", "demo")
    for name in ("config.yaml", "releases.tsv"):
        (workdir.path / "config" / name).unlink()
    return workdir.study({"2020": [("a", protein(0))], "2021": [("b", protein(1))]})


def message_of(done):
    """Everything but Snakemake's line on profiles."""
    return [line for line in done.output.splitlines() if line.strip() and not line.startswith("Using ")]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("results/copep/2030/replay.json", "there is no year '2030'. The choices are: 2020, 2021. A new one is a line"),
        ("results/copep/2021/replai.json", "there is no method 'replai'. Did you mean 'replay'?"),
    ],
)
def test_a_target_that_does_not_exist(study, target, message):
    line = message_of(study.snakemake(target, status=2))[-1]
    assert message in line


def test_a_target_that_fits_no_rule_gets_a_hint(study):
    output = study.snakemake("results/copep/2021/replay", "results/2020/replay.json", "figure", "-n", status=1).output
    for meant in ("results/copep/2021/replay.json", "results/copep/2020/replay.json", "figures"):
        assert f"Did you mean '{meant}'?" in output


def test_a_misspelt_key(study):
    study.configure(methods={"replay": {"wieght": 0.5}})
    (line,) = message_of(study.snakemake(status=2))
    assert "methods.replay.wieght: there is no such key. Did you mean 'weight'?" in line


def test_a_missing_file_stops_only_what_needs_it(study):
    (study.path / "2021.fasta").unlink()
    line = message_of(study.snakemake("results/copep/2021/replay.json", status=2))[-1]
    assert "2021.fasta: there is no readable file here, and it is the source of 2021" in line
    assert study.planned("results/copep/2020/replay.json")


def test_a_malformed_record(study):
    (study.path / "2020.fasta").write_text(">a\nMKV\n>b\nMK1V\n")
    ending = message_of(study.snakemake("ledger", status=1))[-6:]
    assert any(
        "2020.fasta, line 3: the record 'b' has '1' at residue 3. Correct or remove it" in line for line in ending
    )


def test_a_missing_program(study, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("bash", "which"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    snakemake = Path(sys.executable).with_name("snakemake")
    search = current_plan().of(CorpusPlan).searches["2020"].output
    ending = message_of(study.run(snakemake, search, status=1, env={"PATH": str(tmp_path / "bin")}))[-6:]
    assert any("mmseqs: this program is not on PATH. Run 'make install'" in line for line in ending)


def test_the_checkout_plans_the_papers_job_without_the_network(tmp_path, monkeypatch):
    for name in ("Snakefile", "config", "profiles", "slurm", "workflow", "envs"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and os._exit(9))\n"
    )
    target = "results/copep/2024/replay.json"
    output = Workdir(tmp_path).snakemake("--profile", "slurm", target, "-n", env={"PYTHONPATH": str(tmp_path)}).output
    assert "train 2024 on novel + replay: decay, steps 900001-910000" in output
    monkeypatch.chdir(tmp_path)
    assert output.count("\nJob ") - output.count("\nJob stats") == len(with_needs(current_plan().job_for(target))) == 72
