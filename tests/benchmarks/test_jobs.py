import shutil
from pathlib import Path

import pytest
import yaml

from plmflow.benchmarks.evaluation import held_out_proteins
from plmflow.benchmarks.plan import data_of, evaluation_of
from plmflow.benchmarks.proteingym.metrics import score_on_assays
from plmflow.copep.plan import CopepPlan
from plmflow.core.errors import InputError

from support.benchmarks import evaluated, simulated
from support.data import protein
from support.workdir import TINY, build, current_plan

pytestmark = pytest.mark.slow

NAMES = ["proteingym", "peer", "dgeb", "lineages"]
RESULT = "results/copep/2021/continual.json"


@pytest.fixture
def study(workdir):
    for name in NAMES:
        shutil.copytree(simulated(name), name)
    history = {year: [(f"p{year}.{index}", protein(year * 10 + index)) for index in range(6)] for year in (2020, 2021)}
    validation = [(f"V{index}|V_SIM{index:02d}", protein(index)) for index in range(16)]
    sections = {name: {"source": name} for name in NAMES} | {"peer": {"source": "peer", "seeds": [0], "epochs": 1}}
    training = TINY["training"] | {"snapshot_steps": 2}
    methods = {"continual": None, "single_year": None}
    return workdir.study(history, validation, benchmarks=sections, training=training, methods=methods)


def test_bf16_is_asked_for_by_benchmark_and_recorded_and_leaves_perplexity_alone(study):
    study.configure(benchmarks={"enabled": NAMES})
    build(RESULT)
    exact, config = study.json(RESULT), yaml.safe_load(Path("config/config.yaml").read_text())["benchmarks"]
    study.configure(benchmarks={name: config[name] | {"precision": "bf16"} for name in NAMES[:3]})
    assert build(RESULT) == dict.fromkeys([*NAMES[:3], "result"], 1)
    fast = study.json(RESULT)
    assert [(exact[name]["precision"], fast[name]["precision"]) for name in NAMES] == [
        *[("fp32", "bf16")] * 3,
        ("fp32", "fp32"),
    ]
    assert fast["validation"] == exact["validation"] and "precision" not in exact["proteingym"]["settings"]
    assert fast["proteingym"]["spearman"] == pytest.approx(exact["proteingym"]["spearman"], abs=0.02)


def test_benchmarks_are_added_to_a_finished_study_without_training(study, capfd):
    build(RESULT)
    before, runs = study.json(RESULT), study.contents("results/store/runs")
    assert not set(NAMES) & set(before)

    study.configure(benchmarks={"enabled": NAMES})
    assert build(RESULT) == {"benchmark_data": 4, "result": 1} | dict.fromkeys(NAMES, 1)
    result = study.json(RESULT)
    assert all(result[name]["complete"] and result[name]["simulated"] for name in NAMES)
    assert result["lineages"]["perplexity"] == pytest.approx(before["validation"]["perplexity"])
    by_command = evaluated(
        capfd, result["checkpoint"], Path("o.json"), "--proteingym", "proteingym", "--validation", "validation.fasta"
    )
    assert (by_command["proteingym"], by_command["validation"]) == (result["proteingym"], result["validation"])

    assert build("results/trajectories/2021/continual.json") == {"snapshots": 1, "trajectory": 1}
    trajectory = study.json("results/trajectories/2021/continual.json")
    assert [(point["step"], point["phase"]) for point in trajectory["points"]] == [
        (4, "stable"),
        (6, "stable"),
        (7, "decay"),
    ]
    assert (
        trajectory["points"][-1]["spearman"] == result["proteingym"]["spearman"] != trajectory["points"][0]["spearman"]
    )
    assert build("results/validation/lineages.json") == {"composition": 1}
    sizes = {group["name"]: group["proteins"] for group in study.json("results/validation/lineages.json")["groups"]}
    assert [sizes[name] for name in ("Eukaryota", "Bacteria", "Archaea")] == [10, 4, 2]
    assert study.contents("results/store/runs") == runs

    plan = current_plan()
    job = evaluation_of(plan, "proteingym", plan.of(CopepPlan).results["2021", "continual"].validations[0].run)
    first, *others = held_out_proteins(job.data.folder())
    assert len(others) == 9 and score_on_assays(job.folder(), [first.task]) == round(
        result["proteingym"]["assays"][first.task]["spearman"], 3
    )

    # A spurious rerun, after the sources were deleted.
    stored = study.contents("results/store")
    for name in NAMES:
        shutil.rmtree(name)
        for rule in (name, "benchmark_data"):
            shutil.rmtree(f"results/receipts/{rule}", ignore_errors=True)
    assert build(RESULT)["benchmark_data"] == 4
    assert study.json(RESULT) == result and study.contents("results/store").items() >= stored.items()
    assert {path for path in study.contents("results/store") if "evaluations" in path.parts} <= set(stored)

    build("results/win_rates/proteingym.json")
    rates = study.json("results/win_rates/proteingym.json")
    entries = {(entry["year"], entry["method"]): entry for entry in rates["entries"]}
    # In the first year the two methods are one model.
    assert entries["2020", "continual"]["same_year"] == rates["ties"] == 0.5 and len(rates["pool"]) == 4
    assert entries["2021", "continual"]["same_year"] + entries["2021", "single_year"]["same_year"] == pytest.approx(1)
    assert rates["simulated"] and len(rates["directions"]) == 10


def test_only_what_decides_a_benchmark_changes_its_jobs(study):
    def keys():
        plan = current_plan()
        run = plan.of(CopepPlan).results["2021", "continual"].validations[0].run
        return {"run": run.key} | {name: evaluation_of(plan, name, run).key for name in NAMES}

    first = keys()
    next(Path("dgeb").rglob("*.parquet")).unlink()
    study.configure(benchmarks={"proteingym": {"source": "proteingym", "msa_crop": False}})
    assert [name for name, key in keys().items() if key != first[name]] == ["proteingym", "dgeb"]


def test_a_missing_folder_is_named(study):
    shutil.rmtree("peer")
    with pytest.raises(InputError, match=r"benchmarks\.peer\.source"):
        build(data_of(current_plan(), "peer"))
