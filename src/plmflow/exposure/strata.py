"""A checkpoint's scores, with each protein under the closest band in which training could draw a relative of it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.benchmarks import PROTOCOL_VERSION
from plmflow.benchmarks.data import digest_of
from plmflow.benchmarks.evaluation import Evaluation, score_on_proteins
from plmflow.benchmarks.probes.metrics import Outcomes
from plmflow.benchmarks.proteingym.metrics import score_on_assays
from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices, read_stored
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.exposure.config import BANDS
from plmflow.exposure.queries import QuerySet
from plmflow.models.files import checkpoint_digest

_MANIFEST, _TABLE = "losses.json", "losses.parquet"
_NO_LOSSES = pa.schema([("loss", pa.float64()), ("masked_tokens", pa.int64()), ("correct", pa.int64())]).empty_table()


def score_once(
    checkpoint: Path, queries: QuerySet, seed: int, allocation: Allocation, length: int | None = None
) -> Path:
    def fill(draft: Path) -> None:
        losses = (
            _score(checkpoint, queries.sequences, seed, allocation, length) if len(queries.sequences) else _NO_LOSSES
        )
        pq.write_table(losses, draft / _TABLE, compression="zstd")
        write_document(draft / _MANIFEST, "benchmark", {"proteins": queries.digest, "seed": seed})

    folder = paths.EVALUATIONS / fingerprint(
        "losses", checkpoint_digest(checkpoint), queries.digest, seed, PROTOCOL_VERSION, *filter(None, [length])
    )
    build_once(folder, fill)
    return folder


def read_losses(folder: Path) -> pa.Table:
    """Read the stored losses, row for row with the set's sequences."""
    read_document(folder / _MANIFEST, "benchmark")
    return read_stored(folder / _TABLE)


def _score(checkpoint: Path, sequences: pa.Table, seed: int, allocation: Allocation, length: int | None) -> pa.Table:
    # Stored losses are found and read without waiting for torch.
    from plmflow.benchmarks.inference import device_of, load_for_inference
    from plmflow.training.validation import protein_losses

    model = load_for_inference(checkpoint, allocation, length=length)
    return protein_losses(model, sequences, seed, device_of(model))


# There is a name for each level. Unlike bands, levels do not nest, so "50" stops short of 90%.
STRATA = (*BANDS, "none")


def perplexity_on(losses: pa.Table, rows: Sequence[int] | Indices) -> Document:
    """Pool the perplexity over the masked tokens of some rows of `validation.protein_losses`."""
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


def probe_by_stratum(evaluation: Path, queries: QuerySet, levels: Indices) -> Document:
    block = Evaluation(evaluation).block()
    outcomes = Outcomes.stored(evaluation, block["metric"])
    members = (queries.sequences["sequence"].filter(levels == level).to_pylist() for level in range(len(STRATA)))
    strata = {name: outcomes.among({*map(digest_of, of)}).summary() for name, of in zip(STRATA, members, strict=True)}
    return {key: block[key] for key in ("metric", *strata["none"])} | {"strata": strata}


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
