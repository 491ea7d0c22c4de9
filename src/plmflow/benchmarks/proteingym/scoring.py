"""A model's block `proteingym`."""

from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.inference import MaskedMarginals, max_residues
from plmflow.benchmarks.journal import Journal
from plmflow.benchmarks.mutants import substitutions_of
from plmflow.benchmarks.proteingym import ProteinGymConfig
from plmflow.benchmarks.proteingym.metrics import assay_metrics, summarise
from plmflow.core.documents import Document
from plmflow.core.messages import Progress
from plmflow.models.encoder import Encoder


def score(model: Encoder, data: BenchmarkData, config: ProteinGymConfig, journal: Journal) -> Document:
    marginals = MaskedMarginals(model)
    progress = Progress("ProteinGym", len(data.parts))

    def score_assay(name: str) -> Document:
        about, mutants = data.about(name), data.tables(name)["mutants"]
        start, end = scored_range(about, mutants, config.msa_crop)
        scores = marginals.score(about["sequence"][start - 1 : end], mutants, start)
        return {
            **metrics_of(mutants, scores),
            "protein": about["protein"],
            "category": about["category"],
            "mutants": len(mutants),
            "range": [start, end],
            "windowed": end - start + 1 > max_residues(model),
        }

    assays = {}
    for name in data.parts:
        assays[name] = journal.once(name, partial(score_assay, name))
        progress.update(len(assays), f"{len(assays)} assays")
    return summarise(assays.values()) | {"window": model.config.max_length, "assays": assays}


def metrics_of(mutants: pa.Table, scores: NDArray[np.float64]) -> dict[str, float | None]:
    return assay_metrics(mutants["fitness"].to_numpy(), mutants["is_fit"].to_numpy() == 1, scores)


def scored_range(about: Document, mutants: pa.Table, msa_crop: bool) -> tuple[int, int]:
    """Return the first and the last residue that the model sees. A crop never cuts off a mutated one."""
    start, end = about["msa_range"]
    _, positions, _ = substitutions_of(mutants)
    is_inside = bool(((start <= positions) & (positions <= end)).all())
    return (start, end) if msa_crop and is_inside else (1, len(about["sequence"]))
