"""Predicting each tested row's label with a regularised linear model that never saw it, or any row of its fold."""

import warnings
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from plmflow.benchmarks.probes.data import VALID, trains_for
from plmflow.core.arrow import Floats

# This is ridge regression's alpha, or the inverse of logistic regression's C. The strongest comes first.
PENALTIES = (1e5, 1e4, 1e3, 1e2, 10.0, 1.0, 0.1)
_ONE_IN, _MOST_STEPS, _LEAST_CHANCE = 4, 2000, 1e-12


def predict(features: Floats, rows: pa.Table, are_classes: bool) -> tuple[Floats, list[float]]:
    """Return a prediction for each tested row and NaN for the others, and the penalty that each fold's model had."""
    labels, folds, families = (rows[name].to_numpy() for name in ("label", "fold", "family"))
    predictions, penalties = np.full(len(rows), np.nan), []
    for fold in np.unique(folds[folds > 0]):
        is_train, is_valid = trains_for(folds, fold), folds == VALID
        if not is_valid.any():
            # Relatives on both sides would favour a model that memorises.
            units = np.unique(families[is_train], return_inverse=True)[1]
            is_valid[is_train] = (units if units.max() >= 2 * _ONE_IN else np.arange(len(units))) % _ONE_IN == 0
        losses = list(_losses(features, labels, is_train & ~is_valid, is_valid, are_classes))
        penalties.append(PENALTIES[int(np.argmin(losses))])
        scaler = StandardScaler().fit(features[is_train])
        model = _fit(scaler.transform(features[is_train]), labels[is_train], penalties[-1], are_classes)
        predictions[folds == fold] = model.predict(scaler.transform(features[folds == fold]))
    return predictions, penalties


def _losses(
    features: Floats, labels: Floats, is_train: NDArray[np.bool_], is_valid: NDArray[np.bool_], are_classes: bool
) -> Iterator[float]:
    """Yield each penalty's log-loss or squared error. On few rows, these are steadier than the score itself."""
    if len(set(labels[is_train])) < 2:
        yield 0.0
        return
    scaler = StandardScaler().fit(features[is_train])
    train, valid, truth = scaler.transform(features[is_train]), scaler.transform(features[is_valid]), labels[is_valid]
    for penalty in PENALTIES:
        model = _fit(train, labels[is_train], penalty, are_classes)
        if are_classes:
            chances = (model.predict_proba(valid) * (truth[:, None] == model.classes_)).sum(axis=1)
            yield -np.log(np.maximum(chances, _LEAST_CHANCE)).mean()
        else:
            yield np.mean((model.predict(valid) - truth) ** 2)


def _fit(features: Floats, labels: Floats, penalty: float, are_classes: bool) -> LogisticRegression | Ridge:
    model = LogisticRegression(C=1 / penalty, max_iter=_MOST_STEPS) if are_classes else Ridge(alpha=penalty)
    # Only the weakest penalties converge so slowly, and those lose on the validation rows.
    # Left to itself, BLAS would use cores that the job was not given.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        return model.fit(features, labels)
