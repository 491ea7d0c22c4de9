import math
from statistics import median

from scipy.stats import kstest

from plmflow.methods import History, Range
from plmflow.tuning.jobs import propose

RANGES = {"weight": Range(0.5, 1), "period": Range(10, 10_000, log=True, whole=True)}


def test_random_trials_follow_table_3s_distributions():
    drawn = [propose(RANGES, [], 0, number) for number in range(200)]
    assert kstest([of["weight"] for of in drawn], "uniform", (0.5, 0.5)).pvalue > 0.01
    assert kstest([math.log10(of["period"]) for of in drawn], "uniform", (1, 3)).pvalue > 0.01
    assert all(isinstance(of["period"], int) for of in drawn) and drawn[7] == propose(RANGES, [], 0, 7)


def test_bayesian_trials_go_where_the_loss_was_low():
    ranges = {"weight": Range(0, 1)}
    tried = [({"weight": n / 8}, abs(n / 8 - 0.75) if n else None) for n in range(9)]
    assert median(abs(propose(ranges, tried, 0, number)["weight"] - 0.75) for number in range(20)) < 0.12


def test_a_history_counts_releases():
    came_back, left = History((True, False, True)), History((True, True, False, False))
    assert [(of.multiplicity, of.releases_since_seen) for of in (came_back, left)] == [(2, 0), (2, 2)]
