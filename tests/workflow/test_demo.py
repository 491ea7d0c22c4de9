"""The demo, through the real Snakemake: what it gives, and what it never does twice."""

import os
import shutil

import pytest

from plmflow.copep.plan import CopepPlan
from plmflow.pipeline.freshness import still_needed
from plmflow.pipeline.plan import jobs_named

from support.data import fasta, protein, read_pairs
from support.oracle import Oracle
from support.workdir import current_plan, plmflow

RESULT = "results/copep/2024/replay.json"
STORE = "results/store"

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("demo")]


@pytest.fixture
def demo(finished_demo, tmp_path):
    return finished_demo.copy(tmp_path / "moved here")


def years_in(messages):
    return {
        year for year in ("2021", "2022", "2022.5", "2023", "2024", "2025") for text in messages if year in text.split()
    }


def test_the_result_shows_learning_and_says_that_it_is_simulated(finished_demo):
    result = finished_demo.json(RESULT)
    assert result["validation"]["perplexity"] < result["validation"]["baseline"] - 2
    assert result["steps"] == 3 * 160 + 200
    assert result["simulated"] and result["provenance"]["simulated"] and result["format_version"] == 1
    assert {"plmflow", "torch", "deepspeed", "mmseqs"} <= result["provenance"]["tools"].keys()
    assert (finished_demo.path / result["checkpoint"] / "model.safetensors").exists()


def test_whoever_may_read_the_snakefile_may_read_every_result(finished_demo):
    readers = (finished_demo.path / "Snakefile").stat().st_mode & 0o444
    assert [path for path in finished_demo.path.glob("results/**/*") if readers & ~path.stat().st_mode] == []


def test_the_summaries_agree_with_brute_force(finished_demo):
    archives = sorted(finished_demo.path.glob("simulated/mirror/**/uniref202[1-4]*.tar.gz"))
    oracle = Oracle([read_pairs(archive) for archive in archives])
    for t, year in enumerate(range(2021, 2025)):
        summary = finished_demo.json(f"results/ledger/{year}/summary.json")
        assert oracle.summary(t).items() <= summary.items() and summary["simulated"]


def test_plain_snakemake_plans_every_named_method(finished_demo):
    planned = finished_demo.planned()
    assert sum(text.startswith("write results/copep/2024/") for text in planned) == 7


def test_a_second_run_does_nothing_even_in_a_copy(demo):
    before = demo.contents()
    assert "Nothing to be done" in demo.snakemake(RESULT, "ledger").output
    assert demo.contents() == before


def test_touching_everything_in_a_copy_without_snakemakes_records_redoes_no_work(demo):
    shutil.rmtree(demo.path / ".snakemake")
    stages = [
        "result",
        "validate",
        "decay",
        "stable",
        "corpus",
        "decontaminate",
        "validation_set",
        "ingest",
        "download",
    ]
    # Each input is newer than what is made from it.
    for path in demo.path.rglob("*"):
        age = 100 - stages.index(path.parent.name) if path.parent.name in stages else 200
        os.utime(path, (0, path.stat().st_mtime // 1e6 * 1e6 - age))
    before = demo.contents()
    assert "Nothing to be done" in demo.snakemake(RESULT).output
    assert demo.contents() == before


def test_a_new_release_is_one_line_and_touches_nothing_old(demo):
    for archive in demo.path.glob("simulated/mirror/**/uniref202[1-4]*.tar.gz"):
        archive.unlink()
    before = demo.contents()
    demo.add_release("2025", release="2025_03")
    assert demo.planned("results/copep/2025/replay.json", RESULT, "results/ledger/2025/summary.json") == [
        "build the corpus 'novel' of 2025",
        "build the corpus 'replay' of 2025",
        "count the records of 2025",
        "fetch 2025: uniref100 2025_03, from sources.mirrors",
        "ingest 2025",
        *(f"score 2025 on {name}, for replay" for name in ("dgeb", "lineages", "peer", "proteingym")),
        "search 2025 for relatives of the validation set",
        "train 2025 on novel + replay: decay, steps 801-840, for replay",
        "train 2025 on novel + replay: stable, steps 641-800, for replay",
        "validate 2025, for replay",
        "write results/copep/2025/replay.json",
    ]
    demo.snakemake("results/copep/2025/replay.json", "ledger")
    assert before.items() <= demo.contents().items()
    assert demo.json("results/copep/2025/replay.json")["steps"] == 840


@pytest.mark.parametrize("keeps_records", [True, False])
def test_inserting_a_release_rebuilds_exactly_what_follows_it(demo, keeps_records):
    if not keeps_records:
        shutil.rmtree(demo.path / ".snakemake")
    (demo.path / "config/extra.fasta").write_text(fasta([("extra", protein(0))]))
    table = demo.path / "config/releases.tsv"
    table.write_text(table.read_text().replace("2023\t", "2022.5\textra\textra.fasta\n2023\t"))
    planned = demo.planned(RESULT, "ledger")
    assert years_in(planned) == {"2022.5", "2023", "2024"}
    assert {f"write {RESULT}", "count the records of 2024", "ingest 2023"} <= set(planned)


def test_going_back_to_earlier_settings_restores_the_earlier_result_without_work(demo):
    shutil.rmtree(demo.path / ".snakemake")
    original = demo.json(RESULT)
    demo.snakemake(RESULT, "--config", "validation={seed: 1}")
    assert demo.json(RESULT)["validation"] != original["validation"]
    shutil.rmtree(demo.path / ".snakemake")
    assert demo.planned(RESULT) == [f"write {RESULT}"]
    demo.snakemake(RESULT)
    assert demo.json(RESULT) == original


def test_a_new_validation_set_rebuilds_no_layer(demo):
    (demo.path / "simulated/validation.fasta").write_text(fasta([("v", protein(0))]))
    planned = demo.planned(RESULT, "ledger")
    assert [text for text in planned if text.startswith(("fetch", "ingest", "count"))] == [
        "fetch validation: simulated/validation.fasta"
    ]
    assert sum(text.startswith("search") for text in planned) == 4


def test_deleted_corpora_are_rebuilt_only_when_needed(demo):
    shutil.rmtree(demo.path / STORE / "corpora")
    assert demo.planned(RESULT) == []
    runs = demo.contents(f"{STORE}/runs")
    demo.snakemake("results/copep/2021/continual.json")
    assert runs.items() < demo.contents(f"{STORE}/runs").items()
    assert len(list(demo.path.glob(f"{STORE}/runs/*/state.safetensors"))) == 4


@pytest.mark.parametrize("keeps_records", [True, False])
def test_a_corpus_rebuilt_for_a_new_run_does_not_wake_the_runs_that_read_it(demo, keeps_records, monkeypatch, capfd):
    monkeypatch.chdir(demo.path)
    finished = [RESULT]
    # A second round, in which finished runs have read each of two earlier copies.
    for name, weight in {"a": 0.1, "b": 0.2}.items() if keeps_records else [("a", 0.1)]:
        plmflow(capfd, "gc", "--delete")
        demo.configure(methods={name: {"like": "replay", "weight": weight}})
        job = current_plan().of(CopepPlan).results["2022", name].validations[0].run.parent
        planned = demo.planned(*finished, job.output)
        assert planned == [
            "build the corpus 'novel' of 2022",
            "build the corpus 'replay' of 2022",
            f"train 2022 on novel + replay: stable, steps 161-320, for {name}",
        ]
        demo.snakemake(*finished, job.output)
        finished.append(job.output)
        if not keeps_records:
            shutil.rmtree(demo.path / ".snakemake")
        assert demo.planned(*finished) == []


def test_a_deleted_run_that_nothing_needs_is_not_trained_again_after_gc(demo, monkeypatch, capfd):
    monkeypatch.chdir(demo.path)
    shutil.rmtree(current_plan().of(CopepPlan).results["2022", "replay"].validations[0].run.parent.folder())
    plmflow(capfd, "gc", "--delete")
    assert demo.planned(RESULT) == []


def test_plan_lists_the_jobs_that_snakemake_would_run(demo, monkeypatch):
    monkeypatch.chdir(demo.path)
    demo.add_release("2025", release="2025_03")
    plan, targets = current_plan(), ["results/copep/2025/replay.json", "results/figures/copep/fig2.png", "ledger"]
    assert sorted(plan.describe(job) for job in still_needed(plan, jobs_named(plan, targets))) == demo.planned(*targets)
