"""A checkpoint's scores, with each protein under the closest band in which training could draw a relative."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.benchmarks.subsets import score_on_assays, score_on_proteins
from plmflow.core.arrow import Indices
from plmflow.core.documents import Document
from plmflow.exposure.config import BANDS
from plmflow.exposure.queries import QuerySet

# By level. Unlike bands they do not nest: "50" stops short of 90%.
STRATA = (*BANDS, "none")


def perplexity_on(losses: pa.Table, rows: Sequence[int] | Indices) -> Document:
    """Pooled over the masked tokens of some rows of `validation.protein_losses`."""
    chosen = losses.take(np.asarray(rows, np.int64))
    loss, tokens, correct = (chosen[name].to_numpy().sum() for name in ("loss", "masked_tokens", "correct"))
    return {
        "perplexity": math.exp(loss / tokens) if tokens else None,
        "accuracy": float(correct / tokens) if tokens else None,
        "proteins": len(chosen),
        "masked_tokens": int(tokens),
    }


def perplexity_by_stratum(losses: pa.Table, levels: Indices) -> Document:
    strata = {name: perplexity_on(losses, np.flatnonzero(levels == level)) for level, name in enumerate(STRATA)}
    return perplexity_on(losses, np.arange(len(levels))) | {"strata": strata}


def assays_by_stratum(evaluation: Path, queries: QuerySet, levels: Indices) -> Document:
    stratum_of = {assay: STRATA[levels[row]] for assay, (row,) in queries.rows_by_task().items()}

    def scored(assays: list[str]) -> Document:
        return {"spearman": score_on_assays(evaluation, assays) if assays else None, "assays": len(assays)}

    strata = {name: scored([assay for assay in stratum_of if stratum_of[assay] == name]) for name in STRATA}
    return scored(list(stratum_of)) | {"strata": strata, "stratum_of": stratum_of}


def tasks_by_stratum(evaluation: Path, queries: QuerySet, levels: Indices) -> Document:
    def scored(task: str, rows: Indices) -> Document:
        sequences = queries.sequences["sequence"].take(rows).to_pylist()
        score, examples = score_on_proteins(evaluation, task, sequences) or (None, None)
        return {"score": score, "examples": examples, "proteins": len(rows)}

    tasks = {}
    for task, listed in queries.rows_by_task().items():
        rows = np.array(listed)
        whole = scored(task, rows)
        strata = {name: scored(task, rows[levels[rows] == level]) for level, name in enumerate(STRATA)}
        mixed = whole["examples"] and whole["examples"] - sum(stratum["examples"] for stratum in strata.values())
        tasks[task] = whole | {"strata": strata, "mixed_examples": mixed}
    return {"tasks": tasks}
