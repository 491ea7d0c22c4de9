"""Exit 0 means a current result, and looking changes nothing. All through the real Snakemake."""

import os
import shutil
from pathlib import Path

import pytest

from plmflow.ledger.plan import LedgerPlan

from support.benchmarks import simulated
from support.data import fasta, protein
from support.studies import RESULT, SUMMARY, built, kill_during, new_study
from support.workdir import current_plan

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("never stale")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("finished"))
    study.snakemake(RESULT, SUMMARY)
    return study


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    copy = finished.copy(tmp_path / "a study")
    monkeypatch.chdir(copy.path)
    return copy


def settings(study):
    return study.json(RESULT)["provenance"]["settings"]


def attempts(study, rule):
    return sum(log.read_text().count("---- started") for log in study.path.glob(f"logs/{rule}/*.log"))


def test_forcing_a_corpus_neither_hides_a_change_nor_wakes_a_finished_run(study):
    study.snakemake(RESULT, "-R", "corpus")
    assert (attempts(study, "corpus"), attempts(study, "stable")) == (6, 2)
    study.configure(training={"learning_rate": 0.002})
    study.snakemake(RESULT, "-R", "corpus")
    assert settings(study)["training"]["learning_rate"] == 0.002


def test_a_corpus_that_outlived_its_snakemake_hides_no_change(study):
    before = study.json(RESULT)["corpora"]
    study.configure(decontamination={"identity": 0.8})
    assert kill_during(study, "corpus", RESULT, "--cores=1")
    study.snakemake(RESULT)
    assert settings(study)["decontamination"]["identity"] == 0.8 and study.json(RESULT)["corpora"] != before
    assert attempts(study, "corpus") == 6


@pytest.mark.parametrize("keeps_records", [True, False])
def test_a_copy_made_after_a_dry_run_still_sees_the_change(study, tmp_path, keeps_records):
    study.configure(validation={"seed": 1})
    study.snakemake(RESULT, "-n")
    copy = study.copy(tmp_path / "new", copy_function=shutil.copy)
    if not keeps_records:
        shutil.rmtree(copy.path / ".snakemake")
        for path in copy.path.rglob("*"):
            os.utime(path, (1e9, 1e9))
    assert copy.planned(RESULT) == ["validate 2, for replay", f"write {RESULT}"]
    copy.snakemake(RESULT)
    assert settings(copy)["validation_seed"] == 1


def test_a_result_that_was_edited_is_written_again(study):
    right = Path(RESULT).read_text()
    Path(RESULT).write_text(right.replace('"steps": 7', '"steps": 6'))
    study.snakemake(RESULT)
    assert Path(RESULT).read_text() == right


def test_a_change_behind_a_link_is_seen(study):
    shutil.copytree(simulated("proteingym"), "gym")
    shutil.unpack_archive(archive := next(Path("gym").glob("*.zip")), "elsewhere")
    archive.unlink()
    Path("gym/assays").symlink_to(Path("elsewhere").absolute())
    study.configure(benchmarks={"enabled": ["proteingym"], "proteingym": {"source": "gym"}})
    built(study, RESULT)
    next(Path("elsewhere").rglob("*.csv")).unlink()
    assert "read the data of proteingym" in study.planned(RESULT)


def test_looking_changes_nothing(study):
    shutil.rmtree("results/store/corpora")
    shutil.rmtree(study.json(RESULT)["checkpoint"].removesuffix("/checkpoint"))
    before, other = study.contents() | study.contents("logs"), ["--config", "validation={seed: 5}"]
    for flags in (["--list-rules"], ["--lint"], ["--summary"], [RESULT, "-n", *other]):
        study.snakemake(*flags)
    for command in ("plan", "status"):
        study.run("plmflow", command, *other)
    assert study.contents() | study.contents("logs") == before


def test_a_store_that_is_not_mounted_is_an_error_and_costs_nothing(study):
    before = study.contents("results/receipts") | study.contents("logs")
    shutil.move("results/store", "away")
    for command in (["snakemake", "--list-rules"], ["snakemake", RESULT], ["plmflow", "gc", "--delete"]):
        assert "Is its disk mounted?" in study.run(*command, status=2).output
    shutil.move("away", "results/store")
    assert study.contents("results/receipts") | study.contents("logs") == before and study.planned(RESULT) == []


def test_a_large_source_that_was_touched_may_still_be_deleted(study):
    Path("3.fasta").write_text(fasta([("new " + "x" * 1000, protein("new"))]) * 34_000)
    study.add_release(3, source="../3.fasta")
    built(study, target := "results/ledger/3/summary.json")
    os.utime("3.fasta", (1e9, 1e9))
    assert study.planned(target)
    study.snakemake(SUMMARY)
    Path("3.fasta").unlink()
    assert "Nothing to be done" in study.snakemake(target).output


def test_gc_keeps_the_runs_of_a_year_that_was_given_another_label(study):
    shutil.rmtree("results/copep")
    table, runs = Path("config/releases.tsv"), study.contents("results/store/runs")
    table.write_text(table.read_text().replace("\n2\t", "\n2.1\t"))
    study.run("plmflow", "gc", "--delete", "--runs")
    assert study.contents("results/store/runs") == runs
    study.configure(training={"learning_rate": 0.002})
    listing = study.run("plmflow", "gc").stderr
    assert "is of 1, release, stable: learning_rate was 0.0005, and is now 0.002" in listing
    assert "is of 2, novel + replay, decay: its year is not in the study" in listing


def test_a_users_own_rule_follows_our_results(study):
    with Path("Snakefile").open("a") as file:
        file.write(
            f'\nrule mine:\n    input: "{RESULT}"\n    output: "mine.json"\n    shell: "cp {{input}} {{output}}"\n'
        )
    study.snakemake("mine")
    assert "Nothing to be done" in study.snakemake("mine").output
    study.configure(validation={"seed": 1})
    study.snakemake("mine")
    assert study.json("mine.json")["provenance"]["settings"]["validation_seed"] == 1


def test_success_is_refused_if_a_result_is_not_current_after_all(study):
    with Path("Snakefile").open("a") as file:
        file.write(f'\nrule spoil:\n    input: "{RESULT}"\n    shell: "echo >> {{input}}"\n')
    assert f"{RESULT}: it is not up to date" in study.snakemake("spoil", status=3).output


def test_an_empty_setting_or_config_is_not_silently_the_papers(study):
    config = Path("config/config.yaml")
    config.write_text(config.read_text().replace("batch_size: 4", "batch_size:"))
    assert "training.batch_size: it has no value, so it is 4096" in study.snakemake("-n").output
    config.write_text("")
    assert "it has no settings, which would mean the paper's scale" in study.snakemake("-n", status=2).output


def test_a_deleted_layer_is_rebuilt_by_the_command_that_is_advised(study):
    shutil.rmtree(current_plan().of(LedgerPlan).layers["1"].folder())
    advice = study.run("plmflow", "export", "--year", 2, "--set", "release", status=2).stderr
    study.snakemake(advice.partition("Run: snakemake ")[2].strip())
    assert ">p2" in study.run("plmflow", "export", "--year", 2, "--set", "release").stdout
