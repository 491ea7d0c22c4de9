import numpy as np
import pytest
from scipy import stats

from plmflow.core.bootstrap import compare
from plmflow.leakage.domains.sensitivity import RULES, count_found, resample
from plmflow.leakage.domains.transitions import Domain, Family

FAMILIES = [Family("A", "a", "CL1", 9), Family("B", "b", "CL1", 9), Family("C", "c", "", 9), Family("D", "d", "", 9)]


# The counts are of single, double and double*, each by family and then by clan.
@pytest.mark.parametrize(
    ("truth", "calls", "counts"),
    [
        ([(0, 11, 50)], [(0, 15, 55)], [1, 1, 1, 1, 1, 1]),
        ([(0, 11, 50)], [(0, 15, 25), (0, 11, 14)], [1, 1, 0, 0, 0, 0]),
        ([(0, 11, 50)], [(1, 11, 50)], [0, 1, 0, 1, 0, 1]),
        ([(2, 11, 50)], [(3, 11, 50)], [0, 0, 0, 0, 0, 0]),
        ([(0, 11, 50)], [(0, 30, 100)], [1, 1, 0, 0, 0, 0]),
        ([(0, 11, 50)], [(0, 31, 100)], [0, 0, 0, 0, 0, 0]),
        ([(0, 1, 40), (0, 61, 100)], [(0, 1, 100)], [2, 2, 0, 0, 1, 1]),
        ([(2, 1, 30), (0, 61, 100)], [(2, 1, 100)], [1, 1, 0, 0, 0, 0]),
        ([(2, 1, 40), (0, 61, 100)], [(2, 1, 100)], [1, 1, 0, 0, 1, 1]),
        ([(0, 1, 20), (0, 31, 70), (0, 81, 100)], [(0, 1, 100)], [3, 3, 1, 1, 1, 1]),
        ([(0, 11, 50)], [], [0, 0, 0, 0, 0, 0]),
    ],
)
def test_matching_rules(truth, calls, counts):
    found = count_found([Domain(*each) for each in truth], [Domain(*each) for each in calls], FAMILIES)
    assert [found[rule] for rule in RULES] == counts


def two_models(rng, gain=0.0, proteins=400):
    """A protein's domains are found or missed largely together, and the models agree on which are hard."""
    domains, ease = 1 + rng.poisson(1, proteins), rng.beta(2, 2, proteins)
    chances = np.clip(ease + rng.normal(0, 0.3, (2, proteins)) + [[0], [gain]], 0, 1)
    return domains, rng.binomial(domains, chances)


@pytest.mark.slow
def test_p_values_are_uniform_under_the_null():
    rng = np.random.default_rng(0)
    trials = [resample(*two_models(rng), key, replicates=300) for key in range(400)]
    p_values = np.array([compare(*replicates).p_value for replicates in trials])
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert 0.02 < np.mean(p_values < 0.05) < 0.08


def test_the_interval_is_scipys():
    domains, found = two_models(np.random.default_rng(1), gain=0.05)
    expected = stats.bootstrap(
        (domains, *found),
        lambda n, a, b, axis: (b.sum(axis) - a.sum(axis)) / n.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    )
    a, b = resample(domains, found, key=0)
    assert len(a) == 5000
    assert compare(a, b).interval == pytest.approx(list(expected.confidence_interval), abs=0.004)
    assert compare(a, b).p_value == compare(b, a).p_value


@pytest.mark.parametrize(("below", "stars"), [(0, "***"), (10, "**"), (100, "*"), (125, ""), (2500, "")])
def test_stars(below, stars):
    difference = compare(np.zeros(5000), np.where(np.arange(5000) < below, -1.0, 1.0))
    assert (difference.p_value, difference.stars) == (min(1, 2 * (below + 1) / 5001), stars)


def test_equal_models_do_not_differ():
    domains, found = two_models(np.random.default_rng(2))
    assert compare(*resample(domains, found[[0, 0]], 0, 100)) == ([0, 0], 1, "")
