"""Scoring a model on a probe."""

import logging

import numpy as np
import pyarrow as pa

from plmflow.benchmarks.data import BenchmarkData, digest_of
from plmflow.benchmarks.embedding import Embedder
from plmflow.benchmarks.journal import Journal
from plmflow.benchmarks.probes import ProbeConfig
from plmflow.benchmarks.probes.data import PART
from plmflow.benchmarks.probes.linear import predict
from plmflow.benchmarks.probes.metrics import OUTCOMES, Outcomes
from plmflow.core.arrow import Floats
from plmflow.core.documents import Document
from plmflow.core.messages import Progress
from plmflow.homology.smith_waterman import residue_counts
from plmflow.models.encoder import Encoder

log = logging.getLogger(__name__)

_ROWS_AT_ONCE, _FEW_FAMILIES = 500, 20


def score(model: Encoder, data: BenchmarkData, config: ProbeConfig, journal: Journal) -> Document:
    rows, about = data.tables(PART)["rows"], data.about(PART)
    sequences, labels, are_classes = rows["sequence"].to_pylist(), rows["label"].to_numpy(), bool(about["classes"])
    predictions, penalties = predict(_embeddings(model, sequences), rows, are_classes)
    counts = residue_counts(rows["sequence"].combine_chunks())
    columns = {
        "digest": [digest_of(sequence) for sequence in sequences],
        **{name: rows[name] for name in ("label", "fold", "family", "has_homolog")},
        "model": predictions,
        "composition": predict(counts / np.maximum(1, counts.sum(axis=1, keepdims=True)), rows, are_classes)[0],
        "nearest_homolog": labels[rows["nearest"].to_numpy()],
    }
    tested = pa.table(columns).filter(rows["fold"].to_numpy() > 0)
    journal.keep(OUTCOMES, tested)
    metric, commonest = (
        "accuracy" if are_classes else "spearman",
        np.unique(tested["label"], return_counts=True)[1].max(),
    )
    summary = Outcomes(tested, metric).summary()
    if summary["units"] < _FEW_FAMILIES:
        log.warning("the tested rows form only %d families, which is too few for a reliable interval", summary["units"])
    return {
        "metric": metric,
        **summary,
        "chance": float(commonest / len(tested)) if are_classes else 0.0,
        "with_homolog_in_train": float(tested["has_homolog"].to_numpy().mean()),
        "penalties": penalties,
        **about,
    }


def _embeddings(model: Encoder, sequences: list[str]) -> Floats:
    embedder, progress, pieces = Embedder(model), Progress("embedding", len(sequences)), []
    for first in range(0, len(sequences), _ROWS_AT_ONCE):
        pieces.append(embedder.means(sequences[first : first + _ROWS_AT_ONCE]))
        progress.update(first + len(pieces[-1]))
    return np.concatenate(pieces, dtype=np.float64)
