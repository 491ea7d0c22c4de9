"""A score in the form in which two models are compared: a weighted mean over proteins, assays or tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from plmflow.core.documents import Document


@dataclass(frozen=True)
class Units:
    """What a score is averaged over."""

    kind: str
    """What they are, in the plural."""
    names: Sequence[object]
    values: Sequence[float]
    weights: Sequence[float]


@dataclass(frozen=True)
class Score:
    value: float | None
    higher_is_better: bool
    inputs: Document
    """What it was measured on. Two scores can be ranked only if these are equal."""
    units: Units | None = None


def inputs_of(block: Document) -> Document:
    return {"data": block["data"], "settings": block["settings"]}


def scores_of_tasks(block: Document) -> dict[str, Score]:
    """Return the score of each of a block's `tasks`, and their `mean` if it has one."""
    tasks, scores = block["tasks"], {}

    def inputs(among: Sequence[Document]) -> Document:
        cuts = (task.get("truncation") or block["truncation"] for task in among if task["truncated"])
        return inputs_of(block) | {"context": max(cuts, default=0)}

    if "mean" in block:
        values = [task["score"] for task in tasks.values()]
        units = None if None in values else Units("tasks", list(tasks), values, [1.0] * len(tasks))
        scores["mean"] = Score(fmean(values) if units else None, True, inputs(list(tasks.values())), units)
    return scores | {
        name: Score(task["score"], task["higher_is_better"], inputs([task])) for name, task in tasks.items()
    }
