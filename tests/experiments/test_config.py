"""What each entry of `experiments` stands for, and which jobs it shares. Nothing is trained."""

import os
from pathlib import Path

import pytest

from plmflow.core.errors import InputError
from plmflow.pipeline.freshness import commit_to
from plmflow.study import frozen_study, load_plan, make_plan

from support.studies import records
from support.workdir import current_plan, plmflow, with_needs

CHANGES = [
    {"training": {"learning_rate": 0.002, "optimizer": "muon"}},
    {"model": {"width": 16, "max_length": 24}},
    {"data": {"min_length": 30}},
    {"ledger": {"identity": "sequence"}},
    {"decontamination": {"identity": 0.5, "against": ["validation.fasta"]}},
    {"methods": {"replay": {"compute_matched": True}}},
    {"seeds": [3, 4], "validation": {"seed": 1}},
    {"from_year": {"2": {"training": {"steps": 6}}}},
    {"benchmarks": {"enabled": ["proteingym"]}},
]


@pytest.fixture
def study(workdir):
    return workdir.study({1: records(1), 2: records(2)}, methods={"continual": None, "replay": None})


def type_in(text):
    with Path("config/config.yaml").open("a") as file:
        file.write(text)


def work_behind(plan, target):
    result = plan.job_for(target)
    return result.key, {job.output for job in with_needs(*result.needs)}


@pytest.mark.parametrize("changes", CHANGES, ids=lambda changes: "-".join(changes))
def test_it_has_the_jobs_that_its_settings_would_have_in_the_main_config(study, changes):
    before = work_behind(current_plan(), "results/copep/2/replay.json")
    study.configure(experiments={"x": changes})
    plan = current_plan()
    as_experiment = work_behind(plan, "results/experiments/x/2/replay.json")
    assert work_behind(plan, "results/copep/2/replay.json") == before != as_experiment
    assert {path for path in before[1] if path.parent.name == "ingest"} <= as_experiment[1]
    commit_to(plan)
    assert work_behind(make_plan(frozen_study()), "results/experiments/x/2/replay.json") == as_experiment
    del os.environ["PLMFLOW_STUDY"]
    study.configure(**changes)
    assert work_behind(current_plan(), "results/copep/2/replay.json") == as_experiment


def test_a_grid_has_a_point_for_each_combination_and_grows_by_a_year(study):
    type_in(
        "experiments:\n  rate:\n    methods: {replay: }\n    training.steps: 6\n"
        "    grid: {training.optimizer: [adamw, muon], training: {learning_rate: [3e-4, 0.0010]}}\n  same:\n"
    )
    names = ["rate-adamw-0.0003", "rate-adamw-0.001", "rate-muon-0.0003", "rate-muon-0.001"]
    expected = [f"{name}/2/replay.json" for name in names] + ["same/2/continual.json", "same/2/replay.json"]
    plan = current_plan()
    assert [str(job.path) for job in plan.groups["experiments"]] == [f"results/experiments/{of}" for of in expected]
    training = plan.study.experiments["rate-muon-0.001"].config.training
    assert (training.optimizer, training.learning_rate, training.steps, training.batch_size) == ("muon", 0.001, 6, 4)
    study.add_release(3, records(3))
    grown = current_plan()
    assert {job.year for job in grown.groups["experiments"]} == {"3"}
    assert all(grown.job_for(job.path).key == job.key for job in plan.groups["experiments"])


def test_a_setting_clears_those_of_the_main_study_that_would_undo_it(study):
    sizes = {"big": {"model": {"size": "120M"}}, "batch": {"training": {"batch_size": 2}}}
    study.configure(training={"batch_tokens": 100}, experiments=sizes)
    found = current_plan().study.experiments
    assert (found["big"].config.model.layers, found["batch"].config.training.batch_tokens) == (24, None)
    flags = {"model": {"size": "120M", "layers": None, "width": None, "heads": None, "intermediate_size": None}}
    model = load_plan(flags | {"experiments": {"thin": {"model.layers": 2}}}).study.experiments["thin"].config.model
    assert (model.layers, model.width) == (2, 640)


def test_naming_a_method_keeps_its_settings_and_a_new_one_stays_out_of_the_main_study(study):
    own = {"methods": {"replay": None, "gentle": {"like": "shrink_perturb", "tuned": True}}, "search": {"tasks": 1}}
    study.configure(methods={"replay": {"compute_matched": True}}, experiments={"x": own})
    plan = current_plan()
    assert plan.study.experiments["x"].method_configs["replay"].compute_matched
    assert [str(path) for path in plan.jobs if path.stem == "gentle"] == [
        f"results/experiments/x/{year}/gentle.json" for year in (1, 2)
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("x: {trainig: {steps: 9}}", r"line \d+, experiments.x.trainig.*Did you mean 'training'"),
        ("x: {leakage: {split: a}}", "not a key that an experiment can change"),
        ("x: {training: {stpes: 9}}", "LINE, training.stpes, in the experiment x.*Did you mean 'steps'"),
        ("x: {grid: {training.steps: [9, many]}}", "LINE, training.steps, in the experiment x-many: 'many' should"),
        ("x: {grid: {training.steps: 9}}", "should be a list"),
        ("x: {grid: [training.steps]}", "should be a section"),
        ("x: {grid: {training.learning_rate: [1e-3, 0.001]}}", "x-0.001 is taken already"),
        ("x: {training.steps: 9, grid: {training.steps: [8]}}", "set twice"),
        ("x: {methods: {repaly: }}", "repaly.*in the experiment x"),
        ("x: {methods: [replay]}", "should be a section"),
        ("x: {data: {mix: {absent: 0.5}}}", "no dataset 'absent'"),
        ("main: {}", "another name"),
        ("a/b: {}", "letters, digits"),
        (f"x: {{grid: {{training.steps: {[*range(50)]}, model.layers: {[*range(50)]}}}}}", "over 100 experiments"),
    ],
)
def test_a_mistake_is_refused_with_its_line(study, entry, message):
    type_in(f"experiments:\n  {entry}\n")
    line = len(Path("config/config.yaml").read_text().splitlines())
    with pytest.raises(InputError, match=message.replace("LINE", f"line {line}")):
        current_plan()


def test_the_commands_know_them_before_anything_is_built(study, capfd):
    study.configure(experiments={"rate": {"grid": {"training.learning_rate": [0.001, 0.002]}}})
    assert "no experiment 'rate'" in plmflow(capfd, "plan", "results/experiments/rate/2/replay.json", status=2).err
    rows = [line.split()[:2] for line in plmflow(capfd, "plan", "experiments").out.splitlines()]
    # Two methods share their first year.
    assert ["stable", "6"] in rows
    assert ["ingest", "2"] in rows
    assert "'snakemake experiments' has" in plmflow(capfd, "status").out
    assert "snakemake results/experiments/rate-0.002/2/" in plmflow(capfd, "compare", "rate", status=2).err
    assert "Did you mean 'rate'" in plmflow(capfd, "compare", "rat", status=2).err
    assert "no one experiment" in plmflow(capfd, "compare", "--against", "rate", status=2).err


def test_every_command_sees_the_last_runs_config_until_that_key_is_edited(study, capfd):
    commit_to(load_plan({"training": {"steps": 9, "batch_size": 2}}))
    assert "training.steps=9" in plmflow(capfd, "report").err
    assert (load_plan().study.config.training.steps, load_plan({}).study.config.training.steps) == (9, 4)
    assert "last run" not in plmflow(capfd, "plan", "--config").err
    study.configure(training={"steps": 7})
    training = load_plan().study.config.training
    assert (training.steps, training.batch_size) == (7, 2)
    commit_to(load_plan({}))
    assert load_plan().study.config.training.batch_size == 4
