"""A model's block `lineages`."""

import math
from collections import defaultdict

import numpy as np
import pyarrow as pa

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.inference import device_of
from plmflow.benchmarks.journal import Journal
from plmflow.benchmarks.lineages import LineagesConfig
from plmflow.benchmarks.lineages.data import PART, composition_of
from plmflow.core.documents import Document
from plmflow.models.encoder import Encoder
from plmflow.training.validation import protein_losses


def score(model: Encoder, data: BenchmarkData, config: LineagesConfig, journal: Journal) -> Document:
    proteins = data.tables(PART)["proteins"]
    composition = composition_of(data)
    outcomes: pa.Table = protein_losses(model, proteins, data.about(PART)["seed"], device_of(model))
    journal.keep(PART, outcomes)
    losses = outcomes["loss"].to_numpy()
    masked = outcomes["masked_tokens"].to_numpy()
    members = defaultdict(list)
    for row, lineage in enumerate(proteins["lineage"].to_pylist()):
        for taxon in lineage:
            members[taxon].append(row)

    def pooled(rows: list[int] | slice) -> Document:
        tokens = int(np.sum(masked[rows]))
        return {"perplexity": math.exp(losses[rows].sum() / tokens) if tokens else None, "masked_tokens": tokens}

    groups = [
        group | pooled(members[group["taxon"]]) for group in composition["groups"] if group["depth"] <= config.depth
    ]
    return composition | pooled(slice(None)) | {"max_length": model.config.max_length, "groups": groups}
