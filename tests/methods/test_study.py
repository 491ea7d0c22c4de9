"""The methods and experiments as jobs, on a tiny history."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import stats

from plmflow.copep.plan import CopepPlan
from plmflow.core.errors import InputError
from plmflow.corpus.manifest import Corpus
from plmflow.corpus.plan import CorpusPlan
from plmflow.corpus.stream import CorpusStream
from plmflow.training.metrics import read_metrics
from plmflow.training.run import Run

from support.data import CHECKOUT, fasta, protein
from support.methods import EXAMPLES
from support.workdir import Workdir, build, current_plan, with_needs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("methods")]

EIGHT = "continual replay shrink_perturb hare_tortoise gradient_ascent random_labels single_year joint".split()  # noqa: SIM905
# Each release drops four records and gains eight; the first two come back in the third.
PRESENT = {"1": range(24), "2": range(4, 32), "3": [0, 1, *range(8, 40)], "4": [0, 1, *range(12, 48)]}
EARLY = range(-5, 10)


def records(numbers):
    return [(f"p{number}", protein(f"p{number}", 28)) for number in numbers]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    study = Workdir(tmp_path_factory.mktemp("methods"))
    methods = {name: {"file": f"{name}.py"} for name in EXAMPLES} | {"hare_tortoise": {"reset_steps": 2}}
    study.study({year: records(numbers) for year, numbers in PRESENT.items()}, methods=methods)
    study.configure(datasets={"0": {"source": "early.fasta"}}, training={"save_minutes": 0})
    (study.path / "early.fasta").write_text(fasta(records(EARLY)))
    for name, code in EXAMPLES.items():
        (study.path / f"{name}.py").write_text(code)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(study.path)
        for year in PRESENT:
            build(current_plan().of(CorpusPlan).searches[year])
        del os.environ["PLMFLOW_STUDY"]
    return study


@pytest.fixture
def study(prepared, tmp_path, monkeypatch):
    copy = prepared.copy(tmp_path / "study")
    monkeypatch.chdir(copy.path)
    return copy


@pytest.fixture
def trained(monkeypatch):
    """How often each step of each run is taken."""
    steps, learning_rate = Counter(), Run.learning_rate

    def counting(run, step):
        steps[run.folder.name, step] += 1
        return learning_rate(run, step)

    monkeypatch.setattr(Run, "learning_rate", counting)
    return steps


def result(study, year, method):
    build(f"results/copep/{year}/{method}.json")
    return study.json(f"results/copep/{year}/{method}.json")


def weights_in(folder):
    files = [(part.weight, folder / file) for part in Corpus.open(folder).parts for file in part.files]
    names = {sequence: int(name[1:]) for name, sequence in records(range(-5, 48))}
    return {names[text]: weight for weight, file in files for text in pq.read_table(file)["sequence"].to_pylist()}


def test_every_method_survives_kills_and_the_first_task_is_trained_once(study, trained, tmp_path):
    killed, methods = study.copy(tmp_path / "killed"), [*EIGHT, *EXAMPLES]
    targets = [f"results/copep/2/{method}.json" for method in methods]
    command = [sys.executable, "-m", "support.methods", "build_with_kills", *targets]
    paths = os.pathsep.join([str(CHECKOUT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])])
    subprocess.run(command, cwd=killed.path, env=os.environ | {"PYTHONPATH": paths}, check=True, timeout=800)
    results = {method: result(study, "2", method) for method in methods}
    for method, whole in results.items():
        file = Path(whole["checkpoint"], "model.safetensors")
        assert (killed.path / file).read_bytes() == file.read_bytes(), method
        stable = killed.path / "results/store/runs" / whole["provenance"]["inputs"]["runs"][-2]
        assert len(list(stable.glob("killed at *"))) == 2
    assert len({Path(of["checkpoint"], "model.safetensors").read_bytes() for of in results.values()}) == len(methods)

    assert set(trained.values()) == {1}
    firsts = Counter(of["provenance"]["inputs"]["runs"][0] for of in results.values())
    # Hare and Tortoise has its own, and the two baselines start afresh.
    assert sorted(firsts.values()) == [1, 1, 1, len(methods) - 3]
    assert [results[name]["steps"] for name in ("continual", "joint", "single_year")] == [7, 7, 4]


def test_the_baselines_draw_what_they_should(study):
    plan = current_plan()
    for method, expected in {"joint": range(40), "first_year": range(24), "gradient_ascent": range(4, 8)}.items():
        corpus = [*plan.of(CopepPlan).results["3", method].validations[0].run.corpora.values()][-1]
        build(corpus)
        assert weights_in(corpus.folder()) == dict.fromkeys(expected, 1)
    assert plan.of(CopepPlan).results["3", "first_year"].validations[0].run.phase.steps.stop == 10


def test_replays_draws_follow_multiplicity(study):
    corpus = current_plan().of(CopepPlan).results["4", "replay"].validations[0].run.corpora[1]
    build(corpus)
    multiplicity = Counter(number for year in "123" for number in PRESENT[year])
    # One short batch from each of many seeds: a long stream visits every record in turn, and could not fail.
    batches = (CorpusStream(Corpus.open(corpus.folder()), seed).draw(seed * 5, 5)[0] for seed in range(500))
    drawn = Counter(sequence for batch in batches for sequence in batch.to_pylist())
    observed = [drawn[sequence] for _, sequence in records(multiplicity)]
    shares = np.array(list(multiplicity.values())) / multiplicity.total()
    assert stats.chisquare(observed, 2500 * shares).pvalue > 0.01
    assert stats.chisquare(observed).pvalue < 1e-9


def test_a_users_record_weights_are_those_of_her_function(study):
    assert all(len(code.splitlines()) < 40 for code in EXAMPLES.values()) and len(EXAMPLES) == 2
    corpus = current_plan().of(CopepPlan).results["4", "recency"].validations[0].run.corpora[1]
    build(corpus)
    expected = Counter()
    for age, year in enumerate("321"):
        expected.update(dict.fromkeys(PRESENT[year], 0.5 ** (age / 2)))
    assert {number: weight / 2**24 for number, weight in weights_in(corpus.folder()).items()} == pytest.approx(
        expected, rel=0.016
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_change_of_code_retrains_and_a_change_of_comments_does_not(study, name):
    def runs():
        jobs = with_needs(current_plan().of(CopepPlan).results["2", name])
        return {(job.label, job.key) for job in jobs if job.rule in ("stable", "decay")}

    before, file = runs(), study.path / f"{name}.py"
    reworded = '"""Mine."""\n# A note\n' + EXAMPLES[name].replace("(self):", "( self ):  # why\n")
    file.write_bytes(reworded.replace("\n", "\r\n").encode("utf-8-sig"))
    assert runs() == before
    file.write_text(EXAMPLES[name].replace("return ", "return 1 * "))
    assert [label for label, _ in runs() - before] == ["2", "2"]


def test_a_compute_matched_method_spends_what_continual_does(study):
    study.configure(methods={"matched": {"like": "replay", "compute_matched": True}})
    spent = {name: result(study, "2", name) for name in ("continual", "matched", "replay")}
    # Steps of 4 proteins of 30 tokens; replay draws twice in the last 4 of 7.
    assert [of["tokens"] for of in spent.values()] == [7 * 120, 7 * 120, 11 * 120]
    parameters = 27 * 8 + 4 * 8 * 8 + 3 * 8 * 8 + 3 * 8 + 9 * 27
    assert spent["continual"]["flops"] == 7 * 120 * (6 * parameters + 12 * 8 * 30)


def test_several_seeds_give_students_interval(study):
    study.configure(seeds=[0, 1, 2])
    found = result(study, "1", "continual")
    values = [seed["validation"]["perplexity"] for seed in found["seeds"]]
    interval = found["intervals"]["validation"]["perplexity"]
    assert (interval["low"], interval["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(("method", "first_year"), [("recency", 2), ("hare_tortoise", 1)])
def test_the_search_feeds_the_main_run_and_trains_no_step_twice(study, trained, method, first_year):
    search = {"random_trials": 2, "bayesian_trials": 1, "finalists": 2}
    study.configure(search=search, methods={"best": {"like": method, "tuned": True}})
    build(f"results/search/{method}.json")
    report, searched = study.json(f"results/search/{method}.json"), trained.total()
    # 3 trials of 2 steps; then 2 finalists finish that task's 3 and do the next one's 4.
    assert searched == 3 * (first_year - 1) + 3 * 2 + 2 * (1 + 4)
    by_loss = sorted(report["trials"], key=lambda trial: trial["loss"])
    assert [of["values"] for of in report["finalists"]] == [of["values"] for of in by_loss[:2]]
    assert report["winner"]["loss"] == min(of["loss"] for of in report["finalists"])
    for name, span in report["ranges"].items():
        assert all(span["low"] <= trial["values"][name] <= span["high"] for trial in report["trials"])

    tuned = result(study, first_year + 1, "best")
    assert trained.total() == searched and set(trained.values()) == {1}
    assert np.log(tuned["validation"]["perplexity"]) == pytest.approx(report["winner"]["loss"])

    # Paused and resumed, it is the run that those values give when typed in.
    typed = study.copy(study.path.with_name("typed"), ignore=lambda _, names: {"runs", "stable", "decay"} & set(names))
    typed.configure(methods={"fixed": {"like": method, **tuned["provenance"]["settings"]["method"]}})
    os.chdir(typed.path)
    file = Path(result(typed, first_year + 1, "fixed")["checkpoint"], "model.safetensors")
    assert file.read_bytes() == (study.path / file).read_bytes()


def test_a_trial_that_diverges_is_ranked_last(study):
    (study.path / "wild.py").write_text(
        "from plmflow.methods import Method\n"
        "class Wild(Method):\n"
        "    scale: float = 0\n"
        "    def start_task(self, task):\n"
        "        task.weights['decoder.bias'] += float('nan' if self.scale > 0.5 else 0)\n"
    )
    search = {"random_trials": 4, "bayesian_trials": 1, "finalists": 1, "tasks": 1}
    study.configure(search=search, methods={"wild": {"file": "wild.py", "ranges": {"scale": [0, 1]}}})
    build("results/search/wild.json")
    report = study.json("results/search/wild.json")
    outcomes = {(trial["values"]["Wild.scale"] > 0.5, trial["loss"] is None) for trial in report["trials"]}
    assert outcomes == {(True, True), (False, False)} and report["winner"]["values"]["Wild.scale"] <= 0.5


def test_a_finalist_that_diverges_drops_out(study):
    (study.path / "limit.py").write_text("LIMIT = 0.5\n")
    (study.path / "late.py").write_text(
        "from plmflow.methods import Method\n"
        "from limit import LIMIT\n"
        "class Late(Method):\n"
        "    scale: float = 0\n"
        "    def after_step(self, task):\n"
        "        task.weights['decoder.bias'] += float('nan' if self.scale > LIMIT and task.step == 6 else 0)\n"
    )
    search = {"random_trials": 4, "bayesian_trials": 0, "finalists": 4, "tasks": 1}
    study.configure(search=search, methods={"late": {"file": "late.py", "ranges": {"scale": [0, 1]}}})
    build("results/search/late.json")
    report = study.json("results/search/late.json")
    assert all(trial["loss"] for trial in report["trials"]) and report["winner"]["values"]["Late.scale"] <= 0.5
    assert {(of["values"]["Late.scale"] > 0.5, of["loss"] is None) for of in report["finalists"]} == {
        (True, True),
        (False, False),
    }


def test_tuned_methods_share_runs_only_if_they_spend_alike(study):
    tuned = {"like": "replay", "tuned": True}
    study.configure(methods={"a": tuned, "b": tuned | {"weight": 0.9}, "c": tuned | {"compute_matched": True}})
    plan = current_plan()
    a, b, c = (plan.of(CopepPlan).results["3", name].validations[0].run for name in "abc")
    assert a is b is not c


def test_a_shorter_trial_budget_does_not_disturb_runs_that_are_past_it(study):
    search = {"random_trials": 1, "bayesian_trials": 0, "finalists": 1, "tasks": 1}
    reports = []
    for steps in (2, 1):
        study.configure(search=search | {"trial_steps": steps})
        build("results/search/replay.json")
        reports.append(study.json("results/search/replay.json"))
    assert reports[0]["winner"] == reports[1]["winner"] and reports[0]["trials"] != reports[1]["trials"]


def test_an_intersection_with_a_dataset(study):
    large = {"layers": 2, "width": 8, "heads": 2, "intermediate_size": 12, "max_length": 32}
    study.configure(intersections={"years": [0, 1, 3], "large_pair": [0, 3], "large_model": large})
    plan = current_plan()
    assert [job.path.stem for job in plan.of(CopepPlan).intersections] == ["0-0", "0-1", "0-3", "1-1", "1-3", "3-3"]
    assert (
        plan.of(CopepPlan).intersections[-1].validations == plan.of(CopepPlan).results["3", "single_year"].validations
    )
    build("results/large_model/0-3.json")
    assert weights_in(plan.of(CopepPlan).intersections[2].validations[0].run.corpora[0].folder()) == dict.fromkeys(
        [0, 1, 8, 9], 1
    )
    assert study.json("results/large_model/0-3.json")["provenance"]["settings"]["model"]["layers"] == 2


def test_the_two_schedules_and_a_reference(study):
    study.configure(training={"validate_steps": 2})
    rates = {}
    for name in ("wsd", "cosine"):
        build(f"results/schedules/{name}.json")
        found = study.json(f"results/schedules/{name}.json")
        runs = [Path("results/store/runs", run) for run in found["provenance"]["inputs"]["runs"]]
        rates[name] = [row["learning_rate"] / 5e-4 for run in runs for row in read_metrics(run)]
    assert rates == {"wsd": [1, 1, 1, 1], "cosine": pytest.approx([1, 0.775, 0.325, 0.1])}
    assert found["curves"]["perplexity"][-1] == [4, pytest.approx(found["validation"]["perplexity"])]
    study.configure(references={"published": found["checkpoint"]})
    build("results/references/published.json")
    assert study.json("results/references/published.json")["validation"] == found["validation"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"replai": None}, "there is no such method. Did you mean 'replay'"),
        ({"mine": {"like": "replai"}}, "methods.mine: there is no method 'replai'"),
        ({"a": {"like": "b"}, "b": {"like": "a"}}, "by way of itself"),
        ({"a/b": {"like": "replay"}}, "cannot be a file's"),
        ({"replay": {"like": "continual"}}, "a built-in method cannot have 'like'"),
        ({"both": {"combine": ["replay", "recency"]}}, "each replaces the main term"),
        ({"both": {"combine": ["replay", "joint"]}}, "a baseline cannot be combined"),
        ({"both": {"combine": ["replay", "distil"], "weight": 1}}, "no hyperparameters of its own"),
        ({"continual": {"tuned": True}}, "nothing to search"),
        ({"replay": {"ranges": {"weight": [0, 2]}}}, "should be less than or equal to 1"),
        ({"mine": {"file": "absent.py"}}, "absent.py: it cannot be read"),
        ({"distil": {"file": "distil.py", "strenght": 1}}, "Did you mean 'strength'"),
    ],
)
def test_a_mistake_in_the_config_is_named(study, entries, message):
    study.configure(methods=entries)
    with pytest.raises(InputError) as error:
        current_plan()
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def terms(self):", "def terms(self)", "distil.py, line 10: this is not Python"),
        (
            "strength: float",
            "acts_on_first_task: bool = True\n    strength: float",
            "Write it as: acts_on_first_task =",
        ),
        ("(Method)", "", "it defines 0 methods"),
        ('"release"', '"releases"', "Did you mean 'release'"),
        ("task.weights", "task.wieghts", "distil.py, line 8: a Task has no 'wieghts'. Did you mean 'weights'"),
        ("batch.state", "batch.labels", "a Batch has no 'labels'. The choices are: cross_entropy, embeddings, logits"),
        ("task.state.update(", "self.old = (", "line 8: a method cannot set self.old. Keep tensors in task.state"),
        ("strength: float", "strength", "a hyperparameter has no type. Write it as: rate: float = 0.1"),
        (
            "    def terms(",
            "    def __init__(self, **of):\n        super().__init__(**of)\n        self.k = 3\n\n    def terms(",
            "distil.py, line 12: a method cannot set self.k",
        ),
        ("return batch.cross_entropy() +", "return batch.logits * ", "distil.py"),
        ("return batch.cross_entropy() + self.strength * divergence", "return teacher", "its loss gave ("),
    ],
)
def test_a_mistake_in_a_users_method_is_named(study, old, new, message):
    (study.path / "distil.py").write_text(EXAMPLES["distil"].replace(old, new))
    with pytest.raises(InputError) as error:
        build("results/copep/2/distil.json")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [("after_steps(self, task)", "Did you mean 'after_step'?"), ("loss(self, batch)", "Term(..., loss=...)")],
)
def test_a_method_that_would_quietly_be_continual_is_refused(study, function, remedy):
    code = f"from plmflow.methods import Method\nclass Mine(Method):\n    def {function}:\n        pass\n"
    (study.path / "distil.py").write_text(code)
    with pytest.raises(InputError, match="so it would train exactly as 'continual' does") as error:
        current_plan()
    assert remedy in error.value.remedy


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("class A(Method):\n def loss(self, batch):\n  loss = 0\n  return loss", "refused"),
        ("class A(Method):\n def after_steps(self, task): pass\nclass B(A): pass", "refused"),
        ("class A(Method):\n def helper(self): pass", "warned"),
        ("class A(Method):\n continues = False\n def loss(self, batch): pass", "warned"),
        ("class A(Method):\n def shrink(self, task): pass\n after_step = shrink", "accepted"),
        ("class A(Method):\n def go(self): pass\n def after_step(self, task): getattr(self, 'g' + 'o')()", "accepted"),
        ("class A(Method):\n def model_post_init(self, context): pass", "accepted"),
    ],
)
def test_only_a_sure_slip_is_refused(study, caplog, code, outcome):
    (study.path / "distil.py").write_text(f"from plmflow.methods import Method\n{code}\n")
    try:
        current_plan()
        found = "warned" if "nothing calls" in caplog.text else "accepted"
    except InputError as error:
        found = "refused" if "nothing calls" in error.cause else error
    assert found == outcome


def test_a_bad_value_is_the_configs_even_with_a_constructor(study):
    constructor = "    def __init__(self, **of):\n        super().__init__(**of)\n\n    def terms("
    (study.path / "distil.py").write_text(EXAMPLES["distil"].replace("    def terms(", constructor))
    study.configure(methods={"distil": {"file": "distil.py", "strength": "much"}})
    with pytest.raises(InputError, match=r"methods\.distil\.strength: 'much' should"):
        current_plan()


def test_a_function_that_nothing_calls_is_pointed_out(study, caplog):
    current_plan()
    assert not caplog.text
    (study.path / "distil.py").write_text(EXAMPLES["distil"].replace("start_task", "start_of_task"))
    current_plan()
    assert "distil.py: nothing calls Distil.start_of_task. Did you mean 'start_task'?" in caplog.text


def test_a_missing_file_is_traced_to_its_key(study):
    (study.path / "distil.py").unlink()
    with pytest.raises(InputError, match=r"line \d+, methods.distil.file, distil.py: it cannot be read"):
        current_plan()
