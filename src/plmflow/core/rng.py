"""Random numbers as pure functions of a key and a counter.

NumPy's generators may change between versions, and have state to save. These have neither problem,
so a batch depends on nothing but its step, for good. The mixer is SplitMix64.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmflow.core.fingerprint import fingerprint


def key_of(*parts: object) -> int:
    return int(fingerprint(*parts), 16)


def random_words(keys: ArrayLike, counters: ArrayLike) -> NDArray[np.uint64]:
    """Return 64 random bits for each pair of a key and a counter, broadcast against each other."""
    steps = np.atleast_1d(counters).astype(np.uint64) + np.uint64(1)
    words = np.asarray(keys, dtype=np.uint64) + steps * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def random_fractions(keys: ArrayLike, counters: ArrayLike) -> NDArray[np.float64]:
    """Return random numbers that are uniform on [0, 1)."""
    return (random_words(keys, counters) >> np.uint64(11)) * 2.0**-53


def permutation(key: int, size: int) -> NDArray[np.int64]:
    return np.argsort(random_words(key, np.arange(size)), kind="stable")
