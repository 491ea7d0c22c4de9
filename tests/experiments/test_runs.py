"""Experiments that are really trained, and compared."""

import csv
import io
import math
import shutil
from pathlib import Path

import pytest
import torch

from plmflow.core.documents import read_document, write_document
from plmflow.corpus.validation_set import ValidationSet
from plmflow.figures.drawing.canvas import Style, drawn, styled
from plmflow.figures.drawing.comparisons import differences
from plmflow.figures.table import Table
from plmflow.models.checkpoint import load_checkpoint
from plmflow.training.validation import validate

from support.data import protein
from support.pictures import faults_of
from support.studies import built, records, with_snakefile
from support.workdir import build, current_plan, plmflow

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("experiments")]

VALIDATION = [("v", protein("validation")), *((f"v{of}", protein(f"v{of}", 30)) for of in range(29))]
CHANGES = {"training": {"learning_rate": 0.02}, "decontamination": {"identity": 0.5}, "data": {"min_length": 10}}
MAIN, OTHER = "results/copep/1/continual.json", "results/experiments/other/1/continual.json"


def new_study(folder, **sections):
    return with_snakefile(folder).study({1: records(1)}, VALIDATION, methods={"continual": None}, **sections)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    experiments = {"other": CHANGES, "same": None, "masks": {"validation": {"seed": 1}}}
    study = built(new_study(tmp_path_factory.mktemp("experiments"), experiments=experiments), MAIN)
    assert study.planned("results/experiments/same/1/continual.json") == [
        "write results/experiments/same/1/continual.json"
    ]
    study.snakemake("experiments", "results/figures/comparisons/experiments.pdf")
    return study


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    copy = finished.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    return copy


def table(capfd, *command):
    return list(csv.DictReader(io.StringIO(plmflow(capfd, *command).out), delimiter="\t"))


def test_a_result_is_bit_for_bit_that_of_a_directory_of_its_own(study, tmp_path):
    alone = built(new_study(tmp_path / "alone", **CHANGES), MAIN)
    assert (alone.path / MAIN).read_bytes() == Path(OTHER).read_bytes() != Path(MAIN).read_bytes()
    weights = Path(study.json(OTHER)["checkpoint"], "model.safetensors")
    assert (alone.path / weights).read_bytes() == weights.read_bytes()
    assert Path("results/experiments/same/1/continual.json").read_bytes() == Path(MAIN).read_bytes()
    assert len(list(Path("results/store/layers").glob("[!.]*"))) == 1


def test_compare_its_figure_and_the_report_agree_with_the_results(study, capfd):
    rows = {(row["experiment"], row["score"]): row for row in table(capfd, "compare")}
    other, main = (study.json(path) for path in (OTHER, MAIN))
    for score in ("perplexity", "accuracy"):
        row = rows["other", score]
        assert float(row["difference"]) == pytest.approx(other["validation"][score] - main["validation"][score])
        assert (int(row["tokens"]), int(row["flops"])) == (other["tokens"], round(other["flops"]))
        assert rows["same", score]["verdict"] == "equal"
        assert rows["masks", score]["verdict"] == "not comparable: measured on other masks"
        assert not rows["masks", score]["difference"]
    assert "training.learning_rate is 0.02, not 0.0005" in rows["other", "accuracy"]["differs"]
    assert float(table(capfd, "compare", "main", "--against", "other")[0]["difference"]) == pytest.approx(
        -float(rows["other", "perplexity"]["difference"])
    )
    drawn_from = Table.read(Path("results/figures/comparisons/experiments.tsv"))
    low = drawn_from.where(experiment="other", score="perplexity").number("low")
    assert low == pytest.approx(float(rows["other", "perplexity"]["low"]))
    with styled():
        assert not faults_of(drawn(differences, drawn_from, Style(["1"])))
    plmflow(capfd, "report")
    page = Path("results/report.html").read_text()
    best = min(
        (other, "experiments/other/1/continual"),
        (main, "1/continual"),
        key=lambda of: of[0]["validation"]["perplexity"],
    )
    assert f"<td>perplexity</td><td>1</td><td>{best[1]}</td>" in page
    assert f"{low:+.4f} to" in page


def test_the_interval_is_the_jackknifes_over_proteins(study, capfd):
    """Each protein is validated alone, with no use of the stored losses."""
    proteins = ValidationSet(current_plan().job_for(MAIN).validations[0].proteins.folder()).sequences()

    def left_out(path):
        model = load_checkpoint(study.json(path)["checkpoint"])
        each = [validate(model, proteins.slice(row, 1), 0, torch.device("cpu")) for row in range(len(proteins))]
        counts = torch.tensor([of["masked_tokens"] for of in each]).double()
        losses = counts * torch.tensor([math.log(of["perplexity"]) for of in each]).double()
        return ((losses.sum() - losses) / (counts.sum() - counts)).exp()

    error = float((left_out(OTHER) - left_out(MAIN)).std()) * 29 / math.sqrt(30)
    row = table(capfd, "compare", "other")[0]
    assert row["interval_over"] == "30 proteins"
    assert float(row["high"]) - float(row["difference"]) == pytest.approx(2.045 * error, rel=0.05)


def test_a_model_that_kept_no_losses_is_validated_again_only_for_a_comparison(study, capfd):
    expected, receipt = table(capfd, "compare", "other"), current_plan().job_for(MAIN).validations[0].output
    old = read_document(receipt, "receipt")
    shutil.rmtree(old.pop("folder"))
    write_document(receipt, "receipt", old)
    Path("results/comparisons/experiments.json").unlink()
    assert "Nothing is left" in plmflow(capfd, "plan", MAIN, "experiments").out
    assert "validates them again" in plmflow(capfd, "compare", "other").err
    assert build("results/comparisons/experiments.json") == {"validate": 1, "comparison": 1}
    assert table(capfd, "compare", "other") == expected


def test_adopting_an_experiment_trains_nothing_and_the_replaced_result_is_kept(study, capfd):
    old, adopted = Path(MAIN).read_bytes(), Path(OTHER).read_bytes()
    assert [row["name"] for row in table(capfd, "models") if "learning_rate is 0.02" in row["differs"]] == [
        "experiments/other/1/continual"
    ]
    assert "run" not in {row["kind"] for row in table(capfd, "gc")}
    study.configure(**CHANGES, experiments=None)
    shutil.rmtree("results/experiments")
    output = study.snakemake(MAIN).output
    assert "1 of 1 steps" in output
    assert f"{MAIN} was replaced: " in output
    assert "training.learning_rate was 0.0005, and is now 0.02" in output
    assert Path(MAIN).read_bytes() == adopted
    (row,) = (row for row in table(capfd, "models") if row["differs"])
    assert (row["name"], Path(row["result"]).read_bytes()) == ("1/continual", old)
    plmflow(capfd, "verify")


def test_gc_keeps_the_runs_of_the_config_file_and_of_the_last_runs_flags(study, capfd):
    study.configure(experiments=None)
    shutil.rmtree("results/experiments")
    assert [row["kind"] for row in table(capfd, "gc")].count("run") == 2
    Path("flags.yaml").write_text(str(CHANGES))
    study.snakemake(MAIN, "--configfile", "flags.yaml")
    assert "run" not in {row["kind"] for row in table(capfd, "gc")}
    plmflow(capfd, "report")
    assert "made with earlier settings" not in Path("results/report.html").read_text()
