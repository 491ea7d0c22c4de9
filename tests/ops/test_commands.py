"""`plan`, `status`, `doctor` and `gc`."""

import os
import re
import shutil
from pathlib import Path

import pytest
import yaml

from plmflow.copep.plan import CopepPlan
from plmflow.core.errors import PlmflowError
from plmflow.core.locks import locked
from plmflow.ledger.plan import LedgerPlan
from plmflow.models.checkpoint import build_model, save_checkpoint
from plmflow.models.config import ModelConfig
from plmflow.ops.checks import check_sources
from plmflow.ops.costs import Costs
from plmflow.pipeline import study as study_module
from plmflow.pipeline.job import job_kinds
from plmflow.pipeline.resources import read_resources
from plmflow.training.run import Run

from support.data import protein
from support.workdir import Workdir, build, current_plan, plmflow

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ops")]

RESULT = "results/copep/2/replay.json"
CPU_ONLY = "default: {gpu: 0}\n"


def records(year):
    return [(f"p{index}", protein(index, 40)) for index in range(year, year + 8)]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = Workdir(tmp_path_factory.mktemp("ops"))
    study.study({year: records(year) for year in (1, 2)}, methods={"replay": None}, training={"save_minutes": 0})
    (study.path / "profiles/default").mkdir(parents=True)
    (study.path / "profiles/default/resources.yaml").write_text(CPU_ONLY)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(study.path)
        build(RESULT)
        del os.environ["PLMFLOW_STUDY"]
    return study


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    copy = finished.copy(tmp_path / "a study")
    monkeypatch.chdir(copy.path)
    return copy


def table_in(text):
    return {
        cells[0]: cells[1:] for line in text.partition("\n\n")[0].splitlines() if (cells := re.split(r"\s{2,}", line))
    }


def fail_at(monkeypatch, failing_step):
    def learning_rate(run, step):
        if step == failing_step:
            raise PlmflowError("the node", "it caught fire", "Put it out.")
        return run.phase.learning_rate(step)

    monkeypatch.setattr(Run, "learning_rate", learning_rate)


def test_the_papers_cost_is_near_the_measured_figures(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    table = table_in(plmflow(capfd, "plan", "results/copep/2024/continual.json").out)
    # Ten archives, and 900,000 steps of 4,096 sequences at the 940 a second of an H200.
    assert table["download"][1] == "1.41 TB"
    assert float(table["stable"][-1].replace(",", "")) == pytest.approx(9e5 * 4096 / 940 / 3600, rel=0.1)
    assert not Path("resources").exists()


def test_plan_gives_days_along_the_chain_of_years_and_each_rules_request(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    with Path("slurm/config.yaml").open("a") as profile:
        profile.write("default-resources: {slurm_partition: cpu, gpu_partition: big, gpu_model: h100}\n")
        profile.write("set-resources: {stable: {gpu: 8, nodes: 2, runtime: 2d}, corpus: {runtime: 1}}\n")
    one, two = (
        plmflow(capfd, "plan", *(f"results/copep/2024/{name}.json" for name in names)).out
        for names in (["continual"], ["continual", "shrink_perturb"])
    )
    days = [float(re.search(r"takes ([\d.]+) days", text)[1]) for text in (one, two)]
    # A second method runs beside the first. The last 10,000 steps have only four GPUs.
    assert days[0] == days[1] == pytest.approx((9e5 / 8 + 1e4 / 4) * 4096 / 940 / 86400, rel=0.1)
    assert re.search(r"stable +big +- +- +2 +8 h100 +16 +96 GB +48 h", one)
    assert re.search(r"ingest +cpu +- +- +1 +0 +8 +32 GB +8 h", one) and "raise their runtime: corpus." in one


@pytest.mark.parametrize("preset", ["paper", "swissprot", "demo"])
def test_every_job_fits_its_default_limit_twice_over_or_carries_on_by_itself(workdir, capfd, preset):
    plmflow(capfd, "init", ".", "--preset", preset)
    plan, resources = current_plan(), read_resources()
    costs = Costs(plan, resources)
    overlong = {job.rule for job in plan.jobs.values() if 2 * costs.of(job).seconds > 60 * resources[job.rule].runtime}
    assert all(job_kinds()[rule].is_local or job_kinds()[rule].resumes for rule in overlong)
    assert "exposure_search" in overlong or preset != "paper"


def test_a_coarser_uniref_comes_in_the_same_archives(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    target = "results/ledger/2024/summary.json"
    whole, coarse = (
        table_in(plmflow(capfd, "plan", target, "--config", f"sources={{database: {name}}}").out)
        for name in ("uniref100", "uniref50")
    )
    assert whole["download"][1] == coarse["download"][1] == "1.41 TB"
    assert float(coarse["ingest"][3]) < float(whole["ingest"][3]) / 3


def test_uniprot_keeps_every_default_release_of_the_years_before_2015(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    assert {of.release[4:] for of in current_plan().study.config.datasets.values()} == {"_01"}


def test_doctor_names_a_release_that_no_mirror_has(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "demo")
    workdir.configure(datasets={"old": {"release": "2013_12"}})
    plan = current_plan()
    found = [of for of in check_sources(plan, list(plan.jobs.values()), True) if of.verdict == "FAIL"]
    assert [(of.detail, of.remedy[-25:]) for of in found] == [
        ("no mirror has uniref100 2013_12", "The next such is 2014_01.")
    ]


def gpu_hours(capfd, target, rule):
    return float(table_in(plmflow(capfd, "plan", target).out)[rule][-1].replace(",", ""))


def test_a_run_from_a_checkpoint_is_priced_at_that_checkpoints_shape(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    target, config = "results/copep/2015/continual.json", yaml.safe_load(Path("config/config.yaml").read_text())

    def priced(**model):
        Path("config/config.yaml").write_text(yaml.safe_dump(config | {"model": model}))
        return gpu_hours(capfd, target, "stable")

    assert priced(start_from="facebook/esm2_t33_650M_UR50D") == priced(architecture="esm2", size="650M")
    # The two models' tokens a second on an H200.
    assert priced(architecture="esm2", size="650M") / priced() == pytest.approx(297_000 / 94_400, rel=0.1)
    save_checkpoint(build_model(ModelConfig(layers=1, width=8, heads=2)), Path("tiny"))
    assert priced(start_from="tiny") == priced(layers=1, width=8, heads=2) < priced() / 100
    assert priced() == priced(start_from="some/model")
    assert "some/model has the config's shape" in plmflow(capfd, "plan", target).out


def test_snapshots_cost_an_evaluation_each_and_the_sites_gpus_count(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    trajectory, result = (f"results/{section}/2015/continual.json" for section in ("trajectories", "copep"))
    assert gpu_hours(capfd, trajectory, "snapshots") == pytest.approx(10 * gpu_hours(capfd, result, "proteingym"), 0.1)
    with Path("slurm/config.yaml").open("a") as profile:
        profile.write("set-resources:\n  proteingym: {gpu: 0}\n")
    assert gpu_hours(capfd, result, "proteingym") == 0


def test_plan_counts_only_what_is_left(study, capfd):
    assert plmflow(capfd, "plan", RESULT).out == "Nothing is left to do.\n"
    study.configure(methods={"replay": {"weight": 0.5}})
    assert {rule: row[0] for rule, row in table_in(plmflow(capfd, "plan", RESULT).out).items()} == {
        "rule": "jobs", "stable": "1", "decay": "1", "validate": "1", "result": "1", "total": "4"
    }  # fmt: skip
    assert "Did you mean 'replay'" in plmflow(capfd, "plan", "results/copep/2/replai.json", status=2).err


def test_plan_takes_snakemakes_config(study, capfd):
    costed = plmflow(capfd, "plan", RESULT, "--config", "methods={replay: {weight: 0.5}}").out
    assert table_in(costed)["total"][0] == "4" and "min on one core" in costed
    refused = plmflow(capfd, "plan", "--config", "training={steps: 1}", status=2).err
    assert "training, with --config: steps (1) should leave room" in refused
    assert "'training={steps: 200}'" in plmflow(capfd, "plan", "--config", "training.steps=9", status=2).err


def test_the_report_says_what_it_leaves_out(study, capfd):
    shutil.copy(RESULT, "results/copep/2/gone.json")
    plmflow(capfd, "report")
    page = Path("results/report.html").read_text()
    assert "does not have their method or year: 2/gone." in page and "not yet counted: 1, 2." in page
    assert f"<td>{study.json(RESULT)['validation']['baseline']:.3f}</td>" in page


def test_a_corpus_that_is_being_rebuilt_is_seen(study, capfd):
    corpus = current_plan().of(CopepPlan).results["2", "replay"].validations[0].run.corpora[0]
    receipt = corpus.receipt()
    plmflow(capfd, "gc", "--delete")
    corpus.log.parent.mkdir(parents=True)
    corpus.log.write_text("plmflow: error: DuckDB: no memory. Give it some.\n")
    assert f"failed: {corpus.message}" in plmflow(capfd, "status").out
    study.run("python", "-m", "plmflow.jobs", corpus.output, "--log", corpus.log)
    assert corpus.receipt() == receipt and "failed" not in plmflow(capfd, "status").out
    assert "no memory" in corpus.log.read_text()


def test_status_tells_an_orderly_stop_and_a_stale_lock(study, capfd):
    study.configure(training={"steps": 9})
    log = current_plan().of(CopepPlan).results["1", "replay"].validations[0].run.parent.log
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("plmflow: error: runs/a: stopped by a signal, and saved at step 3. Run the same command to go on.\n")
    assert "plmflow resume" not in plmflow(capfd, "status").out
    Path(".snakemake/locks").mkdir(parents=True)
    Path(".snakemake/locks/0.output.lock").touch()
    status = plmflow(capfd, "status").out
    assert (
        "stopped: train 1" in status and "cause: runs/a: stopped by a signal" in status and "plmflow resume" in status
    )


def test_plan_names_an_archive_that_would_be_fetched_again(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    (origins := Path("results/store/origins")).mkdir(parents=True)
    (origins / f"{current_plan().of(LedgerPlan).layers['2016'].download.origin}.json").touch()
    assert "unless its layer is stored: 2016\n" in plmflow(capfd, "plan", "ledger").out


def test_status_gives_a_runs_step_its_checkpoint_and_the_cause_of_its_failure(study, capfd, monkeypatch):
    study.configure(training={"steps": 9})
    job = current_plan().of(CopepPlan).results["1", "replay"].validations[0].run.parent
    fail_at(monkeypatch, 5)
    with pytest.raises(PlmflowError):
        build(job)
    assert (
        "stopped: train 1 on release: stable, steps 1-8, for replay\n  step 5 of 8, 0:00:0"
        in plmflow(capfd, "status").out
    )
    with locked(Path(job.noted_run()["folder"])):
        assert "running: train 1" in plmflow(capfd, "status").out
        assert "jobs are running here" in plmflow(capfd, "gc", "--delete", status=2).err

    (file,) = Path(job.corpora[0].folder()).glob("*.parquet")
    file.write_bytes(b"damaged")
    study.run("python", "-m", "plmflow.jobs", job.output, "--log", job.log, status=3)
    status = plmflow(capfd, "status").out
    assert "failed: train 1" in status and "last checkpoint: step 5, 2" in status
    assert f"cause: {file}: it is damaged" in status and f"log: {job.log}" in status


def test_a_run_begun_with_settings_that_the_file_lacks_can_be_watched_and_kept(study, capfd, monkeypatch):
    file = Path("config/config.yaml")
    without = file.read_text()
    study.configure(training={"steps": 9})
    job = current_plan().of(CopepPlan).results["1", "replay"].validations[0].run.parent
    fail_at(monkeypatch, 5)
    with pytest.raises(PlmflowError):
        build(job)
    file.write_text(without)
    assert "step 5 of 8" not in plmflow(capfd, "status").out
    assert "step 5 of 8" in plmflow(capfd, "status", "--config", "training={steps: 9}").out
    listing = plmflow(capfd, "gc")
    assert job.noted_run()["folder"] in listing.out
    assert "first put its settings under 'experiments' in config/config.yaml" in listing.err
    study.configure(experiments={"longer": {"training": {"steps": 9}}})
    assert "run" not in listed(capfd)
    file.write_text(without)
    study.configure(training={"steps": 9})
    assert "run" not in listed(capfd)


def listed(capfd, *flags):
    rows = [line.split("\t") for line in plmflow(capfd, "gc", *flags).out.splitlines()[1:]]
    return {kind: {Path(path).name for other, _, path in rows if other == kind} for kind, *_ in rows}


def test_gc_deletes_only_when_told_and_a_new_release_retrains_nothing(study, capfd):
    (draft := Path("results/store/layers/.abc.partial")).mkdir()
    before, runs = study.contents(), study.contents("results/store/runs")
    assert {kind: len(names) for kind, names in listed(capfd).items()} == {"corpus": 3, "draft": 1}
    assert study.contents() == before and draft.exists()
    listed(capfd, "--delete", "--runs")
    assert not list(Path("results/store/corpora").glob("[!.]*")) and not draft.exists()
    study.add_release(3, records(3))
    assert build("results/copep/3/replay.json")["stable"] == 1
    assert runs.items() < study.contents("results/store/runs").items()


def test_gc_deletes_what_a_killed_save_left_in_a_run_and_nothing_else_there(study, capfd):
    before, run = study.contents("results/store/runs"), next(Path("results/store/runs").glob("[!.]*"))
    (folder := run / ".state.safetensors.0123abcd.partial").mkdir()
    for stray in (folder / ".tmpedicTz", run / ".tmp4ZKK1w"):
        stray.write_bytes(b"half a state")
    with locked(run):
        assert "draft" not in listed(capfd)
    assert listed(capfd, "--delete")["draft"] == {folder.name, ".tmp4ZKK1w"}
    assert study.contents("results/store/runs") == before and not folder.exists()


def test_gc_lists_a_run_only_once_its_settings_and_its_result_are_gone(study, capfd):
    old = set(study.json(RESULT)["provenance"]["inputs"]["runs"][1:])
    study.configure(methods={"replay": {"weight": 0.5}})
    assert "run" not in listed(capfd)
    build(RESULT)
    assert listed(capfd, "--delete")["run"] == old == listed(capfd, "--delete", "--runs")["run"]
    assert {folder.name for folder in Path("results/store/runs").glob("[!.]*")} == set(
        study.json(RESULT)["provenance"]["inputs"]["runs"]
    )


@pytest.mark.parametrize("mishap", ["receipts lost", "keys changed"])
def test_gc_keeps_runs_that_only_look_forgotten(study, capfd, monkeypatch, mishap):
    shutil.rmtree("results/copep")
    if mishap == "receipts lost":
        shutil.rmtree("results/receipts")
    else:
        monkeypatch.setattr(study_module, "_SMALL_FILE_BYTES", 0)
        assert not current_plan().of(CopepPlan).results["2", "replay"].validations[0].run.output.exists()
    assert "run" not in listed(capfd)


def test_gc_keeps_a_search_whose_keys_changed(study, capfd, monkeypatch):
    study.configure(search={"random_trials": 2, "bayesian_trials": 0, "finalists": 1, "tasks": 1})
    build("results/search/replay.json")
    monkeypatch.setattr(study_module, "_SMALL_FILE_BYTES", 0)
    assert "run" not in listed(capfd)


def test_doctor_names_each_lack_with_its_remedy(study, capfd, monkeypatch, tmp_path, closed_port):
    # Without Slurm's programs, which would look for a cluster.
    (programs := tmp_path / "bin").mkdir()
    for name in ("mmseqs", "blastp", "makeblastdb"):
        (programs / name).write_text(f'#!/bin/sh\nPATH="{os.environ["PATH"]}" exec {name} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    healthy = plmflow(capfd, "doctor").out
    assert "FAIL" not in healthy and re.search(r"^ok +blastp: \d", healthy, re.MULTILINE)
    study.add_release(3, source="absent.fasta")
    study.add_release(4, source=f"http://127.0.0.1:{closed_port}/release.fasta")
    monkeypatch.setenv("PATH", str(tmp_path))
    sick = plmflow(capfd, "doctor", status=3).out
    assert "FAIL  mmseqs: this program is not on PATH\n      Run 'make install'" in sick
    assert (
        "FAIL  source: there is no file config/absent.fasta" in sick
        and f"FAIL  127.0.0.1:{closed_port}: it cannot be reached" in sick
    )


def test_a_paper_scale_run_stops_before_it_downloads(workdir, capfd, closed_port, monkeypatch):
    plmflow(capfd, "init", ".", "--preset", "paper")
    # Every address is unreachable and local, in case the guard fails; a name that is not loopback's makes it count.
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1,127.0.0.2")
    workdir.configure(
        sources={"mirrors": [f"http://127.0.0.2:{closed_port}"], "retries": 0},
        validation={"source": f"http://127.0.0.1:{closed_port}/v"},
    )
    done = workdir.snakemake(
        "results/receipts/stable/"
        + current_plan().of(CopepPlan).results["2024", "replay"].validations[0].run.parent.output.name,
        status=2,
    )
    assert (
        "it would download about 1.41 TB" in done.output
        and "'plmflow plan'" in done.output
        and "make demo" in done.output
    )
    assert not Path("resources").exists()
