"""What the jobs do that sample the ledger, take statistics of the sample, embed it, and lay its embeddings out."""

import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import read_stored
from plmflow.core.atomic import build_once
from plmflow.core.checksums import checked
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.rng import key_of
from plmflow.core.values import SetName
from plmflow.corpus.validation_set import ValidationSet
from plmflow.figures.config import FigureStudy
from plmflow.figures.plan import Embed, Maps, Sample, Similarity, Statistics
from plmflow.figures.sequence_statistics import LEVELS, pairs_by_percent, quantiles_of
from plmflow.ledger.database import connect
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.plan import Ingest, releases_behind
from plmflow.ledger.sets import RecordSet
from plmflow.models.files import checkpoint_digest
from plmflow.pipeline.study import provenance

SAMPLE = "sample.parquet"


def analyse(job: Statistics | Similarity | Sample, study: FigureStudy, allocation: Allocation) -> None:
    settings = study.config.figures
    if isinstance(job, Sample):
        _store_sample(job, study, allocation)
        return
    if isinstance(job, Statistics):
        sequences = _sample(job.layer, "release", settings.sample, study, allocation, "")
        result: Document = {
            "year": job.label,
            "records": len(sequences),
            "levels": LEVELS,
            "quantiles": quantiles_of(sequences),
        }
        inputs: Document = {"releases": releases_behind([job.layer])}
    else:
        proteins = ValidationSet(job.proteins.folder())
        result = {
            "pairs_by_percent": pairs_by_percent(
                proteins.sequences()["sequence"].to_pylist(), settings.pairs, settings.seed
            )
        }
        inputs = {"validation_set": proteins.digest}
    origin = provenance(
        study, inputs, settings.model_dump(include={"sample", "pairs"}), ["biopython"], seed=settings.seed
    )
    write_document(job.output, "result", {"simulated": study.config.simulated, **result, "provenance": origin})


def _store_sample(job: Sample, study: FigureStudy, allocation: Allocation) -> None:
    settings = study.config.figures
    changes: tuple[SetName, ...] = ("release", "added", "forget")

    def fill(draft: Path) -> None:
        rows = [
            {"year": layer.label, "set": name, "sequence": sequence}
            for layer in job.layer.history
            for name in (changes if layer.parent else changes[:1])
            for sequence in _sample(layer, name, settings.embedded, study, allocation, layer.label)
        ]
        pq.write_table(pa.Table.from_pylist(rows), draft / SAMPLE)

    layers = [(layer.label, layer.folder().name) for layer in job.layer.history]
    folder = paths.SAMPLES / fingerprint(layers, study.config.ledger.identity, settings.embedded, settings.seed)
    build_once(folder, fill)
    job.write_receipt(folder=folder)


def _sample(
    layer: Ingest, name: SetName, size: int, study: FigureStudy, allocation: Allocation, salt: str
) -> list[str]:
    """Draw a sample. All years use one salt, so that a record that lasts stays in the sample."""
    records = RecordSet(name, with_ancestors(layer.folder()), study.config.ledger)
    with connect(allocation) as connection:
        return records.sample(connection, size, key_of("sample", study.config.figures.seed, salt))


_SETTINGS = {"n_neighbors": 15, "min_dist": 0.1, "metric": "cosine", "init": "pca"}


def lay_out(job: Maps, study: FigureStudy, allocation: Allocation) -> None:
    # UMAP compiles for many seconds as it is imported.
    from umap import UMAP

    sample = read_stored(job.sample.folder() / SAMPLE)
    seed = study.config.figures.seed
    rows = np.flatnonzero(np.isin(sample["set"].to_pylist(), job.sets))
    layouts = {}
    for name, embedding in job.embeddings.items():
        # A record that lasts may be in several years' samples. Its copies would crowd out its true neighbours.
        vectors, places = np.unique(
            np.load(checked(Path(embedding.receipt()["vectors"])))[rows], axis=0, return_inverse=True
        )
        if len(vectors) < 3:
            raise InputError(job.output, "there are too few records to lay out", "Remove its figures from the targets.")
        with warnings.catch_warnings(action="ignore"):
            layout = UMAP(**_SETTINGS, random_state=seed, n_jobs=1).fit_transform(vectors)
        layouts[name] = layout[places].astype(np.float64).round(3).tolist()
    inputs = {name: embedding.folder().name for name, embedding in job.embeddings.items()}
    result = {f"{column}s": sample[column].take(rows).to_pylist() for column in ("year", "set")}
    origin = provenance(
        study, inputs, _SETTINGS | {"precision": study.config.figures.precision}, ["umap-learn"], seed=seed
    )
    write_document(
        job.output, "result", {"simulated": study.config.simulated, **result, "layouts": layouts, "provenance": origin}
    )


def embed(job: Embed, study: FigureStudy, allocation: Allocation) -> None:
    # The other jobs of this module need not wait for torch.
    import torch

    from plmflow.benchmarks.inference import by_protein, embed_each, load_for_inference, max_residues
    from plmflow.models.packing import Packed

    config = study.config.figures

    def fill(draft: Path) -> None:
        model = load_for_inference(job.model.checkpoint(), allocation, config.precision, needs_head=False)
        sequences = read_stored(job.sample.folder() / SAMPLE)["sequence"].to_pylist()

        def mean_of_residues(packed: Packed) -> list[torch.Tensor]:
            return [vectors[1:-1].mean(0) for vectors in by_protein(packed, model.embeddings(packed))]

        vectors = embed_each(model, [text[: max_residues(model)] for text in sequences], mean_of_residues, "embedding")
        np.save(draft / "vectors.npy", torch.stack(vectors).numpy())

    weights = checkpoint_digest(job.model.checkpoint())
    folder = paths.SAMPLES / fingerprint(job.sample.folder().name, weights, *config.embedding_settings())
    build_once(folder, fill)
    job.write_receipt(folder=folder, vectors=folder / "vectors.npy")
