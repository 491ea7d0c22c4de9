"""A 95% interval for the difference between two models that were scored on the same proteins with paired seeds."""

import math

from scipy.special import stdtrit

from plmflow.core.arrow import Floats


def paired_margin(differences: Floats, weights: Floats) -> float | None:
    """Return half the interval's width, given a row for each seed and a column for each protein or other unit.

    The two are crossed random effects: another seed shifts every protein, and another protein shifts every seed.
    """
    shares, seeds = weights / weights.sum(), len(differences)
    parts = []
    if seeds > 1:
        parts.append((float((differences @ shares).var(ddof=1)) / seeds, seeds - 1.0))
    if len(shares) > 1:
        variance = float(_variance_of_mean(differences.mean(axis=0), shares))
        if seeds > 1:
            # What belongs to one seed and one protein together is in the seeds' variance already.
            variance -= (float(_variance_of_mean(differences, shares).mean()) - variance) / (seeds - 1)
        parts.append((max(0.0, variance), max(1.0, 1 / float(shares @ shares) - 1)))
    # Each part takes its own quantile (Banerjee, 1961). Pooled degrees of freedom cover too little with three seeds.
    return math.sqrt(sum(stdtrit(freedom, 0.975) ** 2 * variance for variance, freedom in parts)) if parts else None


def _variance_of_mean(values: Floats, shares: Floats) -> Floats:
    """Estimate the variance of each row's weighted mean. With equal shares it is the usual s² / n."""
    residuals = values - (values @ shares)[..., None]
    return residuals**2 @ (shares**2 / (1 - 2 * shares + shares @ shares))
