import math
from collections import Counter

import numpy as np
import pytest

from plmflow.leakage.domains import lattice
from plmflow.leakage.domains.decoder import MOST_FAMILIES, candidate_families, decode, segments_of
from plmflow.leakage.domains.transitions import Domain, Family, Transitions, classes_of, count_steps, paint

# Otherwise each worker would compile the decoder.
pytestmark = pytest.mark.xdist_group("decoder")


def transitions_of(lengths, proteins=()):
    steps = Counter()
    for domains in proteins:
        steps.update(count_steps(paint(max(domain.stop for domain in domains) + 1, domains)))
    return Transitions.estimate(steps, [Family(f"PF{n}", f"f{n}", "", length) for n, length in enumerate(lengths)])


def published_matrix(transitions, total, kept, length):
    """PSALM's table, an entry at a time: over all the families first, and then cut down to those kept."""
    full = np.zeros((3 * total + 1,) * 2)
    full[transitions.sources, transitions.targets] = transitions.probabilities
    for family in range(total):
        start, middle, stop = 3 * family + 1, 3 * family + 2, 3 * family + 3
        full[start, middle] = 1
        for other in range(total):
            full[stop, 3 * other + 1] += 5.540e-3 / total**2
            if other != family:
                full[middle, 3 * other + 1] += 3.4e-5 / (total * (total - 1))
                full[stop, 3 * other + 2] += 4.817e-3 / (total * (total - 1))
    full[1:] /= full[1:].sum(axis=1, keepdims=True)
    states = [0, *(3 * family + kind for family in kept for kind in (1, 2, 3))]
    matrix = full[np.ix_(states, states)]
    for row in range(1, len(states)):
        if row % 3 != 1:
            matrix[row, row if row % 3 == 2 else 0] += 1 - matrix[row].sum()
    matrix[0, 0], matrix[0, 1::3] = 1 - 1 / length, 1 / (length * len(kept))
    return matrix


def every_path(matrix, emissions):
    paths = {(0,): 1.0}
    for row in emissions:
        paths = {
            (*path, state): weight * matrix[path[-1], state] * row[state]
            for path, weight in paths.items()
            for state in np.flatnonzero(matrix[path[-1]]).tolist()
        }
    return {path[1:]: weight for path, weight in paths.items()}


SEEN = [[Domain(0, 1, 12), Domain(2, 4, 8)], [Domain(1, 1, 4), Domain(1, 5, 9), Domain(3, 10, 14)], [Domain(3, 2, 9)]]


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.slow
def test_posteriors_and_path_equal_enumeration(seed):
    rng = np.random.default_rng(seed)
    kept = np.sort(rng.choice(4, rng.integers(1, 4), replace=False))
    length, transitions = int(rng.integers(2, 8)), transitions_of([4, 5, 6, 4], SEEN)
    # So sharp that the floors' edges are often the likeliest.
    emissions = np.exp(rng.normal(0, rng.choice([1, 12]), (length, 3 * len(kept) + 1)))
    emissions /= emissions.sum(axis=1, keepdims=True)
    paths = every_path(published_matrix(transitions, 4, kept, length), emissions)
    expected = np.zeros_like(emissions)
    for path, weight in paths.items():
        expected[np.arange(length), path] += weight
    total = expected[0].sum()
    expected /= total

    chain = transitions.among(kept, length)
    table = lattice.posteriors(emissions, chain)
    np.testing.assert_allclose(table, expected, rtol=1e-7, atol=1e-30)
    assert lattice.forward(emissions, chain)[1] == pytest.approx(math.log(total))
    for scores in (table, rng.random(table.shape) ** 4):
        best = tuple(lattice.most_accurate_path(scores).tolist())
        assert best in paths
        assert scores[range(length), best].sum() == pytest.approx(max(scores[range(length), p].sum() for p in paths))


def test_transitions_are_the_counted_ones():
    transitions = transitions_of([13, 10], [[Domain(0, 3, 12)], [Domain(0, 1, 20), Domain(1, 6, 15)]])
    # Family 0's middles stay 7 + 3 + 3 times, and 10 more in its profile; they stop 2 + 1 times, and host once.
    edges = zip(transitions.sources, transitions.targets, transitions.probabilities, strict=True)
    assert {(s, t): p for s, t, p in edges if s in (2, 6)} == pytest.approx(
        {(2, 2): 23 / 27, (2, 3): 3 / 27, (2, 4): 1 / 27, (6, 0): 1 / 2, (6, 2): 1 / 2}
    )
    assert transitions.expected_length(0) == pytest.approx(2 + 23 / 3)


def planted(length, domains, families=6, seed=0, wrong=0.1):
    """A head that is sure of the right class, but at some residues prefers another family's middle."""
    rng, classes = np.random.default_rng(seed), paint(length, domains)
    logits = rng.normal(0, 0.5, (length, 3 * families + 1))
    logits[np.arange(length), classes] += 12
    slips = np.flatnonzero(rng.random(length) < wrong)
    logits[slips, 3 * rng.integers(families, size=len(slips)) + 2] += 14
    kept = candidate_families(logits.argmax(axis=1))
    emissions = np.exp(logits[:, classes_of(kept)])
    return emissions / emissions.sum(axis=1, keepdims=True), kept


@pytest.mark.parametrize(
    "domains",
    [
        [Domain(0, 20, 130), Domain(1, 50, 89)],
        [Domain(0, 5, 190), Domain(1, 30, 69), Domain(2, 100, 139)],
        [Domain(0, 5, 190), Domain(1, 30, 160), Domain(2, 70, 109)],
        [Domain(3, start, start + 39) for start in (11, 51, 91, 131)],
        [Domain(3, 1, 40), Domain(4, 45, 84), Domain(3, 161, 200)],
    ],
    ids=["nested", "two inserts", "nested twice", "touching repeats", "at both ends"],
)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_planted_domains_are_recovered(domains, seed):
    calls = decode(*planted(200, domains, seed=seed), transitions_of([70, 40, 40, 40, 40, 40], [domains]))
    assert [(call.domain, call.status) for call in calls] == [(domain, "full") for domain in domains]
    assert all(call.score > 20 for call in calls)


def test_a_nesting_that_train_never_had_is_found_and_its_insert_is_not_its_length():
    domains = [Domain(0, 20, 129), Domain(1, 50, 89)]
    host, insert = decode(*planted(150, domains, wrong=0), transitions_of([71, 41, 40, 40, 40, 40]))
    assert [host.domain, insert.domain] == domains
    assert (host.length_ratio, insert.length_ratio) == (1, 1)


def test_refinement_splits_fused_repeats():
    emissions = np.full((100, 7), 1e-9)
    emissions[np.arange(100), paint(100, [Domain(0, 5, 44), Domain(0, 49, 88)])] = 1
    # Between the copies, the head prefers another family's middle, which no path reaches cheaply.
    emissions[44:48] = [1e-9, 1e-9, 0.1, 1e-9, 1e-9, 0.9, 1e-9]
    emissions[[43, 48], 2] = 0.1
    emissions /= emissions.sum(axis=1, keepdims=True)
    families = np.array([0, 1])
    assert [call.domain for call in decode(emissions, families, transitions_of([84, 40]))] == [Domain(0, 5, 88)]
    repeats = decode(emissions, families, transitions_of([40, 40]))
    assert [call.domain for call in repeats] == [Domain(0, 5, 44), Domain(0, 49, 88)]


def test_bits_equal_enumeration():
    emissions = np.full((9, 4), 0.01)
    emissions[np.arange(9), paint(9, [Domain(0, 3, 7)])] = 0.97
    transitions = transitions_of([5, 5])
    (call,) = decode(emissions, np.array([0]), transitions)
    paths = every_path(published_matrix(transitions, 2, [0], 5), emissions[2:7])
    assert call.domain == Domain(0, 3, 7)
    assert call.score == pytest.approx(math.log2(sum(paths.values()) / paths[(0,) * 5]))


def test_pieces_are_joined_only_across_inserts():
    def found(path):
        return [(s.family, s.start, s.stop, s.status) for s in segments_of(np.array(path), np.array([7, 9]))]

    assert found([1, 2, 4, 5, 6, 2, 2]) == [(7, 1, 7, "no_stop"), (9, 3, 5, "full")]
    assert found([1, 2, 4, 5, 6, 0, 4, 5, 6, 2, 3]) == [
        (7, 1, 2, "no_stop"),
        (9, 3, 5, "full"),
        (9, 7, 9, "full"),
        (7, 10, 11, "no_start"),
    ]
    assert found([1, 2, 3, 4, 5, 6, 2, 3]) == [(7, 1, 3, "full"), (9, 4, 6, "full"), (7, 7, 8, "no_start")]


def test_extreme_proteins():
    transitions = transitions_of([40] * 600)
    assert decode(np.ones((50, 1)), candidate_families(np.zeros(50, np.int64)), transitions) == []
    (call,) = decode(np.array([[0.0, 1, 0, 0]]), np.array([0]), transitions)
    assert (call.domain, call.status, math.isfinite(call.score)) == (Domain(0, 1, 1), "no_stop", True)
    domains = [Domain(number % 2, 50 * number + 1, 50 * number + 40) for number in range(600)]
    certain = np.eye(7)[paint(30_000, domains)]
    assert [call.domain for call in decode(certain, np.array([0, 1]), transitions)] == domains
    named = candidate_families(np.append(3 * np.arange(600) + 2, 3 * 599 + 2))
    assert len(named) == MOST_FAMILIES and named[-1] == 599
