"""How far a number varies with the seed."""

import math
import statistics
from collections.abc import Sequence

from plmflow.core.documents import Document

_SCORES = {"perplexity", "accuracy", "spearman", "auc", "mcc", "ndcg", "top_recall", "score"}


def interval_of(values: Sequence[float]) -> Document:
    """The mean, with Student's 95% interval for it. It takes two values or more."""
    # Slow to import, and most studies have one seed.
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    deviation = statistics.stdev(values)
    margin = float(stdtrit(len(values) - 1, 0.975)) * deviation / math.sqrt(len(values))
    return {"mean": mean, "deviation": deviation, "low": mean - margin, "high": mean + margin}


def intervals_over_seeds(outcomes: Sequence[Document]) -> Document:
    """For each score that every outcome has, under the same nested keys. Empty for one seed."""
    found: Document = {}
    for key in outcomes[0] if len(outcomes) > 1 else []:
        values = [outcome.get(key) for outcome in outcomes]
        blocks = [v for v in values if isinstance(v, dict)]
        numbers = [v for v in values if isinstance(v, int | float)]
        if len(blocks) == len(values) and key != "assays" and (within := intervals_over_seeds(blocks)):
            found[key] = within
        elif len(numbers) == len(values) and key in _SCORES:
            found[key] = interval_of(numbers)
    return found
