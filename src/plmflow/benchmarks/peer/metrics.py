"""A task's score, from its examples' targets and predictions."""

from pathlib import Path
from statistics import fmean

import numpy as np
import pyarrow as pa

from plmflow.benchmarks.correlation import spearman
from plmflow.benchmarks.evaluation import Evaluation
from plmflow.benchmarks.journal import outcomes_among
from plmflow.benchmarks.peer.tasks import NO_LABEL, TASKS, Task


def score_of(task: Task, outcomes: pa.Table) -> float | None:
    """Return the task's score, or None where that is undefined."""
    if task.is_per_residue:
        right, labelled = count_residues(outcomes)
        return fmean(right[labelled > 0] / labelled[labelled > 0]) if labelled.any() else None
    targets = outcomes["target"].to_numpy()
    predictions = outcomes["prediction"].to_numpy()
    if task.metric == "spearman":
        return spearman(targets, predictions)
    if task.metric == "accuracy":
        return float(np.mean(targets == predictions))
    return float(np.sqrt(np.mean((targets - predictions) ** 2)))


def count_residues(outcomes: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each protein, the residues that were predicted right and those that have a label."""
    targets, predictions = (outcomes[column].combine_chunks() for column in ("target", "prediction"))
    protein = np.repeat(np.arange(len(targets)), targets.value_lengths().to_numpy())
    labels = targets.flatten().to_numpy()
    right = labels == predictions.flatten().to_numpy()
    labelled = labels != NO_LABEL
    return np.bincount(protein, right, len(targets)), np.bincount(protein, labelled, len(targets))


def score_subset(evaluation: Path, task: str, digests: set[str]) -> tuple[float | None, int]:
    seeds = [run["seed"] for run in Evaluation(evaluation).block()["tasks"][task]["runs"]]
    runs = [outcomes_among(evaluation, f"{task}.{seed}", digests) for seed in seeds]
    scores = [score for kept in runs if len(kept) and (score := score_of(TASKS[task], kept)) is not None]
    return fmean(scores) if len(scores) == len(runs) else None, len(runs[0])
