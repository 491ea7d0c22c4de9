"""The paired bootstrap: models are scored on the same resamples, so that their difference has an interval."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from plmflow.core.arrow import Floats, Indices
from plmflow.core.rng import random_fractions, random_words


class Difference(NamedTuple):
    interval: list[float]
    p_value: float
    stars: str


def draws(key: int, units: int, replicates: int) -> Iterator[Indices]:
    """Yield how often each unit is drawn, in each resample."""
    for own_key in random_words(key, np.arange(replicates)):
        yield np.bincount((random_fractions(own_key, np.arange(units)) * units).astype(np.int64), minlength=units)


def interval(replicates: Floats) -> list[float]:
    """Return the range of the central 95% of the values."""
    return [float(end) for end in np.quantile(replicates, [0.025, 0.975])]


def compare(a: Floats, b: Floats) -> Difference:
    """Estimate b less a. The p-value is twice the smaller tail, and ties and the sample itself count in both."""
    differences = b - a
    tail = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    p_value = min(1.0, 2 * (int(tail) + 1) / (len(differences) + 1))
    return Difference(interval(differences), p_value, "*" * sum(p_value < level for level in (0.05, 0.01, 0.001)))
