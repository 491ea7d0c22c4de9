"""The statistics that compare checkpoints: intervals over seeds, and win rates over tasks."""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from plmflow.core.documents import Document

_SCORES = {"perplexity", "accuracy", "spearman", "auc", "mcc", "ndcg", "top_recall", "score"}


def interval_of(values: Sequence[float]) -> Document:
    """Return the mean of two values or more, with Student's 95% interval for it."""
    # SciPy is slow to import, and most studies have one seed.
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    deviation = statistics.stdev(values)
    margin = float(stdtrit(len(values) - 1, 0.975)) * deviation / math.sqrt(len(values))
    return {"mean": mean, "deviation": deviation, "low": mean - margin, "high": mean + margin}


def intervals_over_seeds(outcomes: Sequence[Document]) -> Document:
    """Return an interval for each score that every seed has, under the same nested keys. One seed gives none."""
    found: Document = {}
    for key in outcomes[0] if len(outcomes) > 1 else []:
        values = [outcome.get(key) for outcome in outcomes]
        blocks = [v for v in values if isinstance(v, dict)]
        numbers = [v for v in values if isinstance(v, int | float)]
        if (
            len(blocks) == len(values)
            and key not in ("assays", "baselines")
            and (within := intervals_over_seeds(blocks))
        ):
            found[key] = within
        elif len(numbers) == len(values) and key in _SCORES:
            found[key] = interval_of(numbers)
    return found


TIE = 0.5


def win_rates(blocks: Mapping[tuple[str, str], Document]) -> Document:
    """Rank one benchmark's block for each year and method. An undefined score loses to any other."""
    tasks = [_tasks_of(block) for block in blocks.values()]
    is_higher_better = {name: task["higher_is_better"] for name, task in (tasks[0] if tasks else {}).items()}
    merits = np.array([[_merit(own[name]) for name in is_higher_better] for own in tasks])
    years, entries = np.array([year for year, _ in blocks]), []
    for index, (year, method) in enumerate(blocks):
        points = ((merits[index] > merits) + TIE * (merits[index] == merits)).mean(axis=1)
        is_other = np.arange(len(blocks)) != index
        pools = {"same_year": is_other & (years == year), "all_checkpoints": is_other}
        rates = {name: float(points[pool].mean()) if pool.any() else None for name, pool in pools.items()}
        entries.append({"year": year, "method": method, **rates})
    return {
        "entries": entries,
        "pool": [{"year": year, "method": method} for year, method in blocks],
        "ties": TIE,
        "directions": {name: "higher" if higher else "lower" for name, higher in is_higher_better.items()},
    }


def _tasks_of(block: Document) -> dict[str, Document]:
    if "assays" in block:
        return {name: {"score": assay["spearman"], "higher_is_better": True} for name, assay in block["assays"].items()}
    return dict(block["tasks"])


def _merit(task: Document) -> float:
    return -math.inf if task["score"] is None else float(task["score"] if task["higher_is_better"] else -task["score"])
