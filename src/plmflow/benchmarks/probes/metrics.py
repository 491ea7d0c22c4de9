"""A probe's score and its interval, on all the tested rows or on some, from their stored predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from plmflow.core.arrow import Floats, Indices, read_stored
from plmflow.core.bootstrap import compare, draws, interval
from plmflow.core.documents import Document
from plmflow.core.rng import key_of

OUTCOMES = "predictions"
BASELINES = ("composition", "nearest_homolog")
REPLICATES = 2000
# Fewer units give no interval at all.
_FEWEST_UNITS = 5


@dataclass(frozen=True)
class Outcomes:
    """The tested rows, with their labels, folds and families, and the predictions of `model` and of each baseline."""

    rows: pa.Table
    metric: str

    @classmethod
    def stored(cls, evaluation: Path, metric: str) -> "Outcomes":
        return cls(read_stored(evaluation / f"{OUTCOMES}.parquet"), metric)

    def among(self, digests: set[str]) -> "Outcomes":
        return Outcomes(self.rows.filter(pc.is_in(self.rows["digest"], pa.array(digests, pa.string()))), self.metric)

    def summary(self) -> Document:
        """Give the model's score and each baseline's, and what the model gains over each on the same rows."""
        values, replicates = self.bootstrap([self.rows[name].to_numpy() for name in ("model", *BASELINES)])
        scores = [estimate(value, own) for value, own in zip(values, replicates, strict=True)]
        baselines = {
            name: scores[row] | {"gain": difference(values[0] - values[row], replicates[row], replicates[0])}
            for row, name in enumerate(BASELINES, start=1)
        }
        units = len(np.unique(self._units()))
        return scores[0] | {"examples": len(self.rows), "units": units, "baselines": baselines}

    def bootstrap(self, predictions: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return each predictor's score, and its scores on the same resamples of whole families. NaN is undefined."""
        if not len(self.rows):
            return np.full(len(predictions), np.nan), np.empty((len(predictions), 0))
        units, folds = self._units(), self.rows["fold"].to_numpy()
        every, rows = np.vstack([self.rows["label"].to_numpy(), *predictions]), np.arange(len(units))
        score = _accuracies if self.metric == "accuracy" else _correlations
        if units.max() + 1 < _FEWEST_UNITS:
            return score(every, folds), np.empty((len(predictions), 0))
        samples = (np.repeat(rows, counts[units]) for counts in draws(key_of("probe"), units.max() + 1, REPLICATES))
        return score(every, folds), np.transpose([score(every[:, sample], folds[sample]) for sample in samples])

    def _units(self) -> Indices:
        """Number what is resampled. Where a few families are in train too, as a protein's mutants are, that is rows."""
        families, units = np.unique(self.rows["family"].to_numpy(), return_inverse=True)
        are_variants = len(families) < _FEWEST_UNITS and 2 * self.rows["has_homolog"].to_numpy().sum() > len(units)
        return np.arange(len(units)) if are_variants else units


def estimate(value: float, replicates: Floats) -> Document:
    defined = replicates[~np.isnan(replicates)]
    return {"score": None if np.isnan(value) else float(value), "interval": interval(defined) if len(defined) else None}


def difference(value: float, a: Floats, b: Floats) -> Document:
    """Describe b less a, from their scores on the same resamples."""
    if not (is_defined := ~np.isnan(b - a)).any():
        return {"difference": None if np.isnan(value) else float(value), "interval": None, "p_value": None, "stars": ""}
    return {"difference": float(value), **compare(a[is_defined], b[is_defined])._asdict()}


def _accuracies(every: Floats, folds: Indices) -> Floats:
    return np.asarray((every[1:] == every[0]).mean(axis=1))


def _correlations(every: Floats, folds: Indices) -> Floats:
    """Average Spearman's correlation over the folds, by their rows. Pooled, the models' offsets would bias it."""
    sums, rows = np.zeros((2, len(every) - 1))
    for fold in np.unique(folds):
        ranks = rankdata(every[:, folds == fold], axis=1)
        ranks -= ranks.mean(axis=1, keepdims=True)
        spreads = np.sqrt((ranks[1:] ** 2).sum(axis=1) * (ranks[0] ** 2).sum())
        sums += ranks.shape[1] * (ranks[1:] @ ranks[0]) / np.where(spreads, spreads, 1)
        rows += ranks.shape[1] * (spreads > 0)
    return np.asarray(sums / np.where(rows, rows, np.nan))
