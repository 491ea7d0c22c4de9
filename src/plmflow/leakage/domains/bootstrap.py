"""A paired bootstrap over proteins: every model is scored on the same resamples."""

from typing import NamedTuple

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.rng import random_fractions, random_words

REPLICATES = 5000


class Difference(NamedTuple):
    interval: list[float]
    p_value: float
    stars: str


def resample(domains: Indices, found: Indices, key: int, replicates: int = REPLICATES) -> Floats:
    """Sensitivities, by model and replicate. `found` has a row for each model, and every protein has a domain."""
    counts = np.vstack([domains, found]).astype(np.float64)
    proteins = np.arange(len(domains))
    sums = np.empty((len(counts), replicates))
    for replicate, own_key in enumerate(random_words(key, np.arange(replicates))):
        drawn = (random_fractions(own_key, proteins) * len(proteins)).astype(np.int64)
        sums[:, replicate] = counts @ np.bincount(drawn, minlength=len(proteins))
    return sums[1:] / sums[:1]


def interval(replicates: Floats) -> list[float]:
    """The central 95%."""
    return [float(end) for end in np.quantile(replicates, [0.025, 0.975])]


def compare(a: Floats, b: Floats) -> Difference:
    """Of b less a. The p-value is twice the smaller tail; a tie is in both tails, and so is the sample itself."""
    differences = b - a
    tail = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    p_value = min(1.0, 2 * (int(tail) + 1) / (len(differences) + 1))
    return Difference(interval(differences), p_value, "*" * sum(p_value < level for level in (0.05, 0.01, 0.001)))
