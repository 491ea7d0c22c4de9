import pytest

from plmflow.core.errors import InputError
from plmflow.study import frozen_study, load_study, make_plan

from support.data import protein
from support.workdir import current_plan, with_needs

SPLITS, DATASETS = {"pfamseq": {"source": "2020.fasta"}}, {"uniref50": {"release": "2021_01", "database": "uniref50"}}


@pytest.fixture
def study(workdir):
    leakage = {"split": "pfamseq", "control": "uniref50"}
    return workdir.study({"2020": [("a", protein(0))]}, splits=SPLITS, datasets=DATASETS, leakage=leakage)


def result(name):
    return current_plan().job_for(f"results/leakage/{name}.json")


def test_the_defaults_are_the_papers_and_survive_freezing(study):
    load_study().freeze()
    phase = make_plan(frozen_study()).job_for("results/leakage/clean.json").runs[-1].phase
    assert phase == result("clean").runs[-1].phase
    assert phase.model.shape() == {
        "architecture": "esm2",
        "layers": 33,
        "width": 1280,
        "heads": 20,
        "intermediate_size": 5120,
        "max_length": 1024,
    }
    assert (phase.steps.stop, phase.training.batch_tokens, phase.training.clip_norm) == (200_000, 1_100_000, 0.5)
    assert [phase.learning_rate(step - 1) for step in (2500, 100_000, 200_000)] == pytest.approx([4e-4, 4e-5, 4e-5])
    assert [score.head.step for score in result("ur50").checkpoints] == list(range(50_000, 350_001, 50_000))

    study.configure(leakage={"model": {"size": "8M"}, "training": {"batch_size": 8}})
    load_study().freeze()
    phase = make_plan(frozen_study()).job_for("results/leakage/clean.json").runs[-1].phase
    assert (phase.model.width, phase.training.batch_tokens, phase.training.steps) == (320, None, 200_000)


def test_the_comparison_waits_for_no_step_beyond_the_conditions(study):
    needed = with_needs(result("comparison"))
    assert max(job.phase.steps.stop for job in needed if job.rule in ("stable", "decay")) == 200_000
    assert "leakage_homologs" not in {job.rule for job in needed}
    key = result("comparison").key
    study.configure(leakage={"control_steps": 500_000})
    assert result("comparison").key == key


def test_the_reference_is_compared_and_is_not_among_the_conditions_of_a_case(study):
    study.configure(leakage={"reference": "facebook/esm2_t6_8M_UR50D"})
    assert list(result("comparison").scores) == ["clean", "leaky", "leaky10x", "ur50", "reference"]
    assert list(result("cases/conditions").scores) == ["clean", "leaky", "leaky10x", "ur50"]
    assert list(result("cases/checkpoints").scores)[-2:] == ["ur50@350000", "reference"]


def test_another_multiple_adds_one_model_and_changes_no_other_job(study):
    before = current_plan().jobs.keys()
    study.configure(leakage={"conditions": {"leaky3x": {"copies": 3}}})
    after = current_plan().jobs
    assert before <= after.keys()
    added = [after[path].rule for path in after if path not in before]
    assert added == ["leakage_corpus", "stable", "decay", "head", "head_score", "leakage_result"]


@pytest.mark.parametrize(
    ("leakage", "target", "message"),
    [
        ({"split": "", "control": ""}, "clean", "no leakage study is configured.*set leakage.split"),
        ({"split": "", "control": ""}, "ur50", "no leakage study is configured"),
        ({"control": ""}, "cases/checkpoints", "set leakage.control to a name under datasets"),
        ({}, "reference", "set leakage.reference"),
        ({}, "leaky10", "Did you mean 'results/leakage/leaky10x.json'"),
        ({"split": "pfam_seq"}, "clean", "no 'pfam_seq' under splits. Did you mean 'pfamseq'"),
        ({"control": "2020"}, "clean", "no '2020' under datasets"),
        ({"conditions": {"comparison": {}}}, "clean", "should have another name"),
        ({"conditions": {"far": {"identity": [30, 50]}}}, "far", "less than or equal to 1"),
        ({"conditions": {"far": {"identity": [0.5, 0.3]}}}, "far", "lowest, highest"),
        ({"training": {"steps": 120_000}}, "clean", "should be a multiple of training.snapshot_steps"),
        ({"head": {"slices": 0.5, "negatives": 0.5}}, "clean", "should leave room"),
    ],
)
def test_mistakes_say_what_to_set(study, leakage, target, message):
    study.configure(leakage=leakage)
    with pytest.raises(InputError, match=message):
        result(target)
