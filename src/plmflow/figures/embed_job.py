"""The rule `embed`: one vector for each protein of the figures' sample."""

from pathlib import Path

import numpy as np
import torch

from plmflow.benchmarks.inference import by_protein, embed_each, load_for_inference, max_residues
from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.fingerprint import fingerprint
from plmflow.core.parquet import read_stored
from plmflow.figures.analysis_jobs import SAMPLE
from plmflow.figures.config import FigureStudy
from plmflow.figures.plan import Embed
from plmflow.models.files import checkpoint_digest
from plmflow.models.packing import Packed


def embed(job: Embed, study: FigureStudy, allocation: Allocation) -> None:
    config = study.config.figures

    def fill(draft: Path) -> None:
        model = load_for_inference(job.model.checkpoint(), allocation, config.precision)
        sequences = read_stored(job.sample.folder() / SAMPLE)["sequence"].to_pylist()

        def mean_of_residues(packed: Packed) -> list[torch.Tensor]:
            return [vectors[1:-1].mean(0) for vectors in by_protein(packed, model.embeddings(packed))]

        vectors = embed_each(model, [text[: max_residues(model)] for text in sequences], mean_of_residues, "embedding")
        np.save(draft / "vectors.npy", torch.stack(vectors).numpy())

    weights = checkpoint_digest(job.model.checkpoint())
    folder = paths.SAMPLES / fingerprint(job.sample.folder().name, weights, *config.embedding_settings())
    build_once(folder, fill)
    job.write_receipt(folder=folder, vectors=folder / "vectors.npy")
