"""How often a checkpoint beats the others, over all tasks. CoPeP describes two pools of opponents; both are given."""

import math
from collections.abc import Mapping

import numpy as np

from plmflow.core.documents import Document

TIE = 0.5


def win_rates(blocks: Mapping[tuple[str, str], Document]) -> Document:
    """From one benchmark's block for each (year, method). An undefined score loses to any other."""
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
