"""Correlations that are None where they are undefined."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import pearsonr, spearmanr

from plmflow.core.arrow import Floats


def pearson(first: ArrayLike, second: ArrayLike) -> float | None:
    both = np.array([first, second], np.float64)
    return float(pearsonr(*both).statistic) if _vary(both) else None


def spearman(first: ArrayLike, second: ArrayLike) -> float | None:
    both = np.array([first, second], np.float64)
    return float(spearmanr(*both).statistic) if _vary(both) else None


def _vary(rows: Floats) -> bool:
    return bool(rows.size and np.ptp(rows, axis=1).all())
