"""The two ways of drawing, on graphs that are given rather than searched, so that thousands of draws are cheap."""

from collections import Counter

import numpy as np
import pyarrow as pa
from scipy.stats import chisquare

from plmflow.splits.holdout import draw_components, draw_sequences


class KnownGraph:
    """Each family is a chain, so that growing it takes several rounds."""

    def __init__(self, sizes, seed, is_clique=False):
        rng = np.random.default_rng(seed)
        labels = [(family, place) for family, size in enumerate(sizes) for place in range(size)]
        self.labels = [labels[index] for index in rng.permutation(len(labels))]
        self.sequences = pa.table({"hi": rng.integers(2**63, size=len(labels), dtype=np.uint64)})
        self.neighbours, self.is_clique = {}, is_clique

    def unsearched(self, nodes):
        return sorted(set(nodes) - self.neighbours.keys())

    def search(self, nodes, among=None, is_decisive=None):
        for node in nodes:
            family, place = self.labels[node]
            others = ((other, *self.labels[other]) for other in among or range(len(self.labels)))
            self.neighbours[node] = {
                other
                for other, f, p in others
                if f == family and p != place and (self.is_clique or abs(p - place) == 1)
            }


def test_components_of_every_size_are_equally_likely_and_cheap_to_draw():
    sizes, drawn, searched = [1, 2, 4, 8] * 25, Counter(), 0
    for seed in range(60):
        graph = KnownGraph(sizes, seed)
        held = draw_components(graph, 375, np.ones(375, bool), {"valid": 40, "test": 80}, seed).held
        families = list(dict.fromkeys(graph.labels[node][0] for node in held))
        assert sum(sizes[family] for family in families) == len(held) == 120
        # The last few must fit the room that is left.
        drawn.update(sizes[family] for family in families[:12])
        searched += len(graph.neighbours)
    assert chisquare([drawn[size] for size in (1, 2, 4, 8)]).pvalue > 0.001
    assert searched / 60 < 375 * 0.75


def test_drawn_sequences_give_validation_and_test_the_same_share_of_loners():
    sizes, loners = [1] * 150 + [10] * 45, Counter()
    for seed in range(60):
        graph = KnownGraph(sizes, seed, is_clique=True)
        held = draw_sequences(graph, 600, np.ones(600, bool), {"valid": 20, "test": 100}, seed).held
        loners.update(name for node, name in held.items() if sizes[graph.labels[node][0]] == 1)
    assert abs(loners["valid"] / (60 * 20) - loners["test"] / (60 * 100)) < 0.05
