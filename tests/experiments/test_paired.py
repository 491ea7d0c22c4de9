"""The paired interval, against SciPy and against simulated studies whose truth is known."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from plmflow.benchmarks.proteingym.metrics import METRICS, scores_of, summarise
from plmflow.benchmarks.scores import Score, Units, scores_of_tasks
from plmflow.experiments.comparison import difference_of


def model(values, weights=None, seeds=None, **inputs):
    """A score for each row of values."""
    weights = np.ones(len(values[0])) if weights is None else weights
    names = list(range(len(weights)))
    return {
        seed: Score(np.average(row, weights=weights), True, inputs, Units("proteins", names, row, weights))
        for seed, row in zip(seeds or range(len(values)), values, strict=True)
    }


@pytest.mark.parametrize("shape", [(1, 9), (4, 1)])
def test_over_proteins_alone_or_seeds_alone_it_is_students_paired_interval(shape):
    first, second = np.random.default_rng(0).normal(size=(2, *shape))
    found = difference_of(model(first), model(second))
    assert (found["low"], found["high"]) == pytest.approx(
        ttest_rel(first.ravel(), second.ravel()).confidence_interval()
    )


def verdicts(seeds, proteins, of_seed, of_protein, planted=0.0, studies=1000):
    """The models share each protein's difficulty. Each has its own luck with a seed, a protein, and the pair."""
    generator, found = np.random.default_rng(1), []
    for _ in range(studies):
        masked = np.ceil(generator.lognormal(3, 0.6, proteins))
        shared = generator.normal(0, 5, proteins)
        first, second = (
            shared
            + generator.normal(0, of_seed, (seeds, 1))
            + generator.normal(0, of_protein, proteins)
            + generator.normal(0, 4, (seeds, proteins)) / np.sqrt(masked)
            for _ in range(2)
        )
        found.append(difference_of(model(first + planted, masked), model(second, masked))["verdict"].partition(",")[0])
    return {verdict: found.count(verdict) / studies for verdict in ("better", "within noise", "worse")}


@pytest.mark.parametrize(
    ("seeds", "proteins", "of_seed", "of_protein"),
    [(1, 300, 0, 1), (1, 20, 0, 1), (3, 300, 0, 0), (3, 300, 0.5, 0.3), (3, 100, 0.1, 0.3), (5, 100, 0.1, 1)],
)
def test_with_no_true_difference_it_covers_zero_about_95_times_in_100(seeds, proteins, of_seed, of_protein):
    assert 0.93 <= verdicts(seeds, proteins, of_seed, of_protein)["within noise"] <= 0.98


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_planted_difference_is_found_though_proteins_differ_ten_times_as_much(seeds):
    assert verdicts(seeds, 300, 0.02 * (seeds > 1), 0.5, planted=0.5, studies=100)["better"] >= 0.95
    assert verdicts(seeds, 300, 0.02 * (seeds > 1), 0.5, planted=-0.5, studies=100)["worse"] >= 0.95


def test_equal_seeds_are_paired_in_any_order_and_one_seed_is_said_to_be_one():
    values = np.random.default_rng(0).normal(size=(3, 20))
    assert difference_of(model(values), model(values[::-1], seeds=[2, 1, 0]))["verdict"] == "equal"
    found = difference_of(model(values), model(values[2:] - 1, seeds=[2]))
    assert (found["difference"], found["verdict"]) == (pytest.approx(1), "better, for this one seed")


def test_scores_of_other_inputs_are_not_ranked():
    found = difference_of(model([[1.0, 2.0]], crops=128), model([[5.0, 6.0]], crops=512))
    assert found == {"verdict": "not comparable: measured on other crops"}


def test_proteingyms_units_are_proteins_and_add_up_to_its_official_average():
    generator = np.random.default_rng(0)
    assays = {
        index: {"protein": f"p{generator.integers(12)}", "category": f"c{generator.integers(3)}", "windowed": False}
        | dict(zip(METRICS, generator.random(5), strict=True))
        for index in range(30)
    }
    block = summarise(assays.values(), 10) | {"assays": assays, "data": "d", "settings": {}, "window": 512}
    for metric, score in scores_of(block).items():
        assert sorted(score.units.names) == sorted({assay["protein"] for assay in assays.values()})
        assert np.average(score.units.values, weights=score.units.weights) == pytest.approx(block[metric])
    assert scores_of(block | {"window": 64})["auc"].inputs == scores_of(block)["auc"].inputs
    assays[0]["windowed"] = True
    assert scores_of(block | {"window": 64})["auc"].inputs != scores_of(block)["auc"].inputs


def test_a_task_with_one_seed_has_no_interval_and_one_that_was_cut_elsewhere_no_rank():
    def scores(score, truncation):
        tasks = {
            name: {"score": score, "higher_is_better": False, "truncated": cut} for name, cut in (("a", 0), ("b", 3))
        }
        return scores_of_tasks({"tasks": tasks, "truncation": truncation, "data": "d", "settings": {}})

    own, other = scores(1.0, 30), scores(3.0, 60)
    assert difference_of({0: own["a"]}, {0: other["a"]}) == {
        "difference": -2,
        "verdict": "no interval: it needs several seeds",
    }
    assert difference_of(dict.fromkeys((0, 1), own["a"]), dict.fromkeys((0, 1), other["a"]))["verdict"] == "better"
    assert "other context" in difference_of({0: own["b"]}, {0: other["b"]})["verdict"]
