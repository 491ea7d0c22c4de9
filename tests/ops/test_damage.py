"""A damaged file of the store is never read as data, `verify` finds it, and its remedy works."""

import re
import shutil
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.evaluation import Evaluation
from plmflow.cli.main import main
from plmflow.core import checksums
from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError
from plmflow.corpus import stream
from plmflow.corpus.manifest import Corpus
from plmflow.corpus.validation_set import ValidationSet
from plmflow.models.checkpoint import load_checkpoint
from plmflow.ops.damage import find_faults
from plmflow.pipeline.entry import run_job
from plmflow.training.engine import State
from plmflow.training.run import settle_state

from support.benchmarks import simulated
from support.damage import damages, rewritten
from support.studies import RESULT, SUMMARY, built, new_study
from support.workdir import build, current_plan, plmflow, with_needs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("damage")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    shutil.copytree(simulated("proteingym"), folder / "gym")
    return built(new_study(folder, benchmarks={"enabled": ["proteingym"], "proteingym": {"source": "gym"}}))


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    copy = finished.copy(tmp_path / "a study")
    monkeypatch.chdir(copy.path)
    return copy


@cache
def plan_in(folder):
    return current_plan()


def last(rule):
    """The job of that rule that comes last on the way to the result."""
    plan = plan_in(Path.cwd())
    needed = with_needs(plan.job_for(RESULT))
    return [job for job in plan.jobs.values() if job.rule == rule and job in needed][-1]


def export(job, capfd):
    """Reads the layers and their hits."""
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(["export", "--year", "2", "--set", "release", "--decontaminated", "--format", "tsv"])
    if stop.value.code:
        raise PlmflowError("export", capfd.readouterr().err, "")
    return capfd.readouterr().out


def result(job, _):
    """Reads the receipts, and each run's manifest and metrics."""
    plan = plan_in(Path.cwd())
    run_job(plan.job_for(RESULT), plan.study, Allocation())
    return Path(RESULT).read_text()


def scores(job, _):
    return Evaluation(job.folder()).block()


def corpus(job, _):
    return stream.CorpusStream(Corpus.open(job.folder()), seed=0).draw(0, 20)[0].to_pylist()


def validation_set(job, _):
    return ValidationSet(job.folder()).sequences().to_pylist()


def benchmark(job, _):
    data = BenchmarkData(job.folder())
    return [data.manifest, *(data.tables(part) for part in data.manifest["parts"])]


def state(job, _):
    settle_state(job.folder(), None)
    return {name: repr(value) for name, value in vars(State.load(job.folder() / "state.safetensors")).items()}


def checkpoint(job, _):
    model = load_checkpoint(str(job.checkpoint()))
    return model.config, [tensor.tolist() for tensor in model.state_dict().values()]


# The rule that stores each kind of file, where it is within that job's folder, and what reads it.
KINDS = {
    "layer's manifest": ("ingest", "layer.json", export),
    "layer's records": ("ingest", "records/*.parquet", export),
    "layer's sequences": ("ingest", "sequences/*.parquet", export),
    "hits' manifest": ("decontaminate", "hits.json", export),
    "hits": ("decontaminate", "*.parquet", export),
    "validation set's manifest": ("validation_set", "validation_set.json", validation_set),
    "validation set": ("validation_set", "sequences.parquet", validation_set),
    "corpus's manifest": ("corpus", "corpus.json", corpus),
    "corpus": ("corpus", "*.parquet", corpus),
    "benchmark's manifest": ("benchmark_data", "benchmark.json", benchmark),
    "benchmark": ("benchmark_data", "*.parquet", benchmark),
    "scores": ("proteingym", "scores.json", scores),
    "state": ("stable", "state.safetensors", state),
    "run's manifest": ("decay", "run.json", result),
    "metrics": ("decay", "metrics.jsonl", result),
    "checkpoint's config": ("decay", "checkpoint/config.json", checkpoint),
    "checkpoint": ("decay", "checkpoint/model.safetensors", checkpoint),
    "receipt": ("validate", None, result),
}


def file_of(kind):
    rule, pattern, _ = KINDS[kind]
    return min(last(rule).folder().glob(pattern)) if pattern else last(rule).output


@pytest.mark.parametrize("kind", KINDS)
def test_no_flipped_bit_or_cut_gives_another_answer(study, capfd, kind):
    (rule, _, read), path = KINDS[kind], file_of(kind)
    job = last(rule)
    right, refused = read(job, capfd), 0
    for damaged in damages(path.read_bytes(), flips=100, cuts=10):
        with rewritten(path, damaged):
            try:
                assert read(job, capfd) == right
            except PlmflowError as error:
                assert str(path) in str(error) and "plmflow verify --repair" in str(error)
                assert [fault.path for fault in find_faults()] == [path]
                refused += 1
    assert refused > 80 and find_faults() == []


@pytest.mark.parametrize("kind", ["layer's records", "layer's sequences", "corpus"])
def test_a_store_without_seals_is_checked_by_its_page_checksums(study, capfd, kind):
    (rule, _, read), path = KINDS[kind], file_of(kind)
    job = last(rule)
    right = read(job, capfd)
    checksums.checksum_file_of(path).unlink()
    assert read(job, capfd) == right
    # Parquet has no checksum of its footer.
    pages = path.stat().st_size - pq.read_metadata(path).serialized_size - 8
    for damaged in damages(path.read_bytes(), flips=100, cuts=10, within=pages):
        with rewritten(path, damaged):
            try:
                assert read(job, capfd) == right
            except PlmflowError as error:
                assert str(path) in str(error)


def test_a_damaged_seal_condemns_no_sound_file(study):
    write_checksum = checksums.checksum_file_of(file_of("checkpoint"))
    for damaged in damages(write_checksum.read_bytes(), flips=100, cuts=10):
        with rewritten(write_checksum, damaged):
            assert find_faults() == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_repair_gives_the_same_result_and_trains_only_if_asked(study, capfd, kind):
    right, path = study.json(RESULT), file_of(kind)
    is_a_run = KINDS[kind][0] in ("stable", "decay") and kind != "metrics"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    before = study.contents()
    assert f"\n{path}\t" in plmflow(capfd, "verify", status=1).out and study.contents() == before

    runs = {name: file for name, file in study.contents("results/store/runs").items() if name.suffix == ".safetensors"}
    said = plmflow(capfd, "verify", "--repair", status=int(is_a_run)).err
    assert "GPU-hours" in said and path.exists() == is_a_run
    if is_a_run:
        assert study.contents() == before
        plmflow(capfd, "verify", "--repair", "--runs")
    build(RESULT), build(SUMMARY)
    plmflow(capfd, "verify")
    assert is_a_run or runs.items() <= study.contents("results/store/runs").items()
    for key in ("checkpoint", "validation", "proteingym", "corpora"):
        assert study.json(RESULT)[key] == right[key]


def test_a_manifest_that_was_deleted_is_mended_through_snakemake(study):
    file_of("layer's manifest").unlink()
    study.add_release(3, [("new", "MKVLAAGIW")])
    target = "results/ledger/3/summary.json"
    assert "plmflow verify --repair" in study.snakemake(target, status=2).output
    study.run("plmflow", "verify", "--repair")
    study.snakemake(target)
    assert study.json(target)["added"] == 1


def test_a_damaged_receipt_costs_no_training(study):
    right, runs, receipt = study.json(RESULT), study.contents("results/store/runs"), last("decay").output
    receipt.write_text(receipt.read_text().replace('"folder"', '"fnlder"'))
    Path(RESULT).unlink()
    study.snakemake(RESULT)
    assert study.json(RESULT) == right and study.contents("results/store/runs") == runs


def test_a_run_without_its_metrics_still_gives_its_result(study):
    right = study.json(RESULT)
    file_of("metrics").unlink()
    Path(RESULT).unlink()
    study.snakemake(RESULT)
    assert [study.json(RESULT)[key] for key in ("validation", "tokens")] == [right["validation"], right["tokens"]]


def test_a_deleted_checkpoint_is_named_with_its_remedy(study):
    shutil.rmtree(folder := last("decay").checkpoint())
    study.configure(validation={"seed": 1})
    said = study.snakemake(RESULT, status=1).output
    assert re.search(f"{folder}/config.json: it is damaged: it is missing.*plmflow verify --repair", said, re.DOTALL)
