"""The rule `maps`: a UMAP layout of the sample for each model."""

import warnings
from pathlib import Path

import numpy as np

from plmflow.core.allocation import Allocation
from plmflow.core.documents import write_document
from plmflow.core.errors import InputError
from plmflow.core.parquet import read_stored
from plmflow.core.seals import checked
from plmflow.dag.analyses import Maps
from plmflow.dag.study import Study
from plmflow.jobs.figures.analysis import SAMPLE
from plmflow.jobs.provenance import provenance

_SETTINGS = {"n_neighbors": 15, "min_dist": 0.1, "metric": "cosine", "init": "pca"}


def run(job: Maps, study: Study, allocation: Allocation) -> None:
    # It compiles for many seconds as it is imported.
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
