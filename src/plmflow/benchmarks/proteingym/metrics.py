"""An assay's five metrics, and their official average."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from plmflow.benchmarks.correlation import pearson, spearman
from plmflow.benchmarks.evaluation import Evaluation
from plmflow.benchmarks.scores import Score, Units, inputs_of
from plmflow.core.arrow import Floats
from plmflow.core.documents import Document
from plmflow.core.rng import key_of, random_fractions

METRICS = ("spearman", "auc", "mcc", "ndcg", "top_recall")


def assay_metrics(fitness: Floats, is_fit: NDArray[np.bool_], scores: Floats) -> dict[str, float | None]:
    """Compute an assay's metrics. None stands for a metric that this assay leaves undefined."""
    is_top, is_predicted_top = (values >= np.percentile(values, 90) for values in (fitness, scores))
    return {
        "spearman": spearman(fitness, scores),
        "auc": _auc(is_fit, scores),
        "mcc": pearson(is_fit, scores >= np.median(scores)) or 0.0,
        "ndcg": _ndcg(fitness, scores),
        "top_recall": float(is_predicted_top[is_top].mean()),
    }


def _auc(is_fit: NDArray[np.bool_], scores: Floats) -> float | None:
    fit, unfit = int(is_fit.sum()), int((~is_fit).sum())
    return float(rankdata(scores)[is_fit].sum() - fit * (fit + 1) / 2) / (fit * unfit) if fit and unfit else None


def _ndcg(fitness: Floats, scores: Floats) -> float | None:
    if not np.ptp(fitness):
        return None
    gains = (fitness - fitness.min()) / np.ptp(fitness)
    top = len(fitness) // 10
    discounts = 1 / np.log2(np.arange(top) + 2)
    found, ideal = (gains[np.argsort(-by, kind="stable")[:top]] @ discounts for by in (scores, gains))
    return float(found / ideal) if top else 0.0


def summarise(assays: Iterable[Document], resamples: int = 10_000) -> Document:
    """Average any assays of a result. Each has a `protein`, a `category` and the metrics."""
    listed = list(assays)
    summary: Document = dict.fromkeys(METRICS)
    summary |= {"interval": {}, "standard_error": {}, "plain_mean": {}, "categories": defaultdict(dict)}
    for metric in METRICS:
        categories = {name: np.array([*of.values()]) for name, of in _by_protein_and_category(listed, metric).items()}
        if not categories:
            continue
        resampled = _bootstrap(categories, resamples)
        summary[metric] = fmean(values.mean() for values in categories.values())
        summary["interval"][metric] = np.percentile(resampled, [2.5, 97.5]).tolist()
        summary["standard_error"][metric] = float(resampled.std(ddof=1))
        summary["plain_mean"][metric] = fmean(assay[metric] for assay in listed if assay.get(metric) is not None)
        for category, values in categories.items():
            summary["categories"][category][metric] = float(values.mean())
    return summary | {"categories": dict(summary["categories"])}


def _by_protein_and_category(assays: list[Document], metric: str) -> dict[str, dict[str, float]]:
    """Take each protein's mean, by category. Like ProteinGym, round each assay first and skip undefined ones."""
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for assay in sorted(assays, key=lambda assay: (assay["category"], assay["protein"])):
        if assay.get(metric) is not None:
            values[assay["category"]][assay["protein"]].append(round(assay[metric], 3))
    return {category: {name: fmean(of) for name, of in proteins.items()} for category, proteins in values.items()}


def scores_of(block: Document) -> dict[str, Score]:
    """Return each metric as a weighted mean over proteins, since the assays of one protein are not independent."""
    assays, scores = list(block["assays"].values()), {}
    inputs = inputs_of(block) | {"context": block["window"] if any(assay["windowed"] for assay in assays) else None}
    for metric in METRICS:
        categories, parts = _by_protein_and_category(assays, metric), defaultdict(list)
        for proteins in categories.values():
            for protein, value in proteins.items():
                parts[protein].append((value, 1 / len(proteins)))
        weights = [sum(weight for _, weight in pairs) for pairs in parts.values()]
        values = [fmean(*zip(*pairs, strict=True)) for pairs in parts.values()]
        scores[metric] = Score(block[metric], True, inputs, Units("assayed proteins", list(parts), values, weights))
    return scores


def _bootstrap(categories: dict[str, Floats], resamples: int) -> Floats:
    """Repeat the average many times, with each category's proteins drawn with replacement."""
    means = []
    for category, values in categories.items():
        draws = random_fractions(key_of("bootstrap", category), np.arange(resamples * len(values))) * len(values)
        means.append(values[draws.astype(np.int64)].reshape(resamples, -1).mean(axis=1))
    return np.asarray(np.mean(means, axis=0))


def score_on_assays(evaluation_folder: Path, assays: Iterable[str], metric: str = "spearman") -> float | None:
    """Return ProteinGym's official average over these assays alone."""
    scored = Evaluation(evaluation_folder).block()["assays"]
    score: float | None = summarise(scored[name] for name in set(assays))[metric]
    return score
