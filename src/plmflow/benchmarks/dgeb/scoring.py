"""A model's block `dgeb`."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from statistics import fmean

import torch
from torch import Tensor

from plmflow.benchmarks.benchmark import BenchmarkConfig
from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.dgeb.metrics import score_task
from plmflow.benchmarks.dgeb.tasks import SEQUENCE_COLUMNS, TASKS, Task
from plmflow.benchmarks.inference import by_protein, embed_each, max_residues
from plmflow.benchmarks.journal import Journal
from plmflow.core.documents import Document
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed

_MAX_RESIDUES = 1022


def score(model: Encoder, data: BenchmarkData, config: BenchmarkConfig, journal: Journal) -> Document:
    tasks = {name: journal.once(name, partial(_score_task, model, TASKS[name], data, journal)) for name in data.parts}
    scores = [task["score"] for task in tasks.values()]
    mean = None if None in scores else fmean(scores)
    return {"mean": mean, "truncation": _truncation(model), "blocks": blocks_of(model), "tasks": tasks}


def blocks_of(model: Encoder) -> dict[str, int]:
    """Return the blocks, counted from 1, whose outputs DGEB calls `mid` and `last`.

    It takes entries N/2 and N-1 of the published model's `hidden_states`.
    """
    shift = ARCHITECTURES[model.config.architecture].first_hidden_state
    return {"mid": model.config.layers // 2 + shift, "last": model.config.layers - 1 + shift}


def embed(model: Encoder, sequences: Sequence[str], label: str) -> Tensor:
    """Return the mean vectors at `mid` and `last`, as (sequences, 2, width), with the special tokens and no norm."""
    blocks = blocks_of(model).values()

    def means(packed: Packed) -> list[Tensor]:
        states = enumerate(islice(model.hidden_states(packed), max(blocks) + 1))
        kept = {block: state for block, state in states if block in blocks}
        return [vectors.mean(dim=0) for vectors in by_protein(packed, torch.stack([kept[n] for n in blocks], dim=1))]

    return torch.stack(embed_each(model, [sequence[: _truncation(model)] for sequence in sequences], means, label))


def _truncation(model: Encoder) -> int:
    return min(_MAX_RESIDUES, max_residues(model))


def _score_task(model: Encoder, task: Task, data: BenchmarkData, journal: Journal) -> Document:
    tables = data.tables(task.name)
    sequences = {
        (split, column): tables[split][column].to_pylist()
        for split in task.splits
        for column in task.columns
        if column in SEQUENCE_COLUMNS
    }
    vectors = {key: embed(model, texts, f"embedding {task.name}, {key[0]}") for key, texts in sequences.items()}
    layers = {
        layer: score_task(task, tables, {key: both[:, index].contiguous().numpy() for key, both in vectors.items()})
        for index, layer in enumerate(blocks_of(model))
    }
    # The leaderboard takes the better layer, judged on the test data.
    best = max(layers, key=lambda layer: -math.inf if (value := layers[layer].score) is None else value)
    if (outcomes := layers[best].outcomes) is not None:
        journal.keep(task.name, outcomes)
    return {
        "score": layers[best].score,
        "metric": task.metric,
        "higher_is_better": True,
        "layer": best,
        "layers": {layer: scored.score for layer, scored in layers.items()},
        "proteins": sum(map(len, sequences.values())),
        "truncated": sum(len(text) > _truncation(model) for texts in sequences.values() for text in texts),
    }
