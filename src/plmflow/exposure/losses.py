"""A checkpoint's loss on each protein of a set, stored so that any subset's perplexity costs nothing."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.benchmarks import PROTOCOL_VERSION
from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.parquet import read_stored
from plmflow.exposure.queries import QuerySet
from plmflow.models.files import checkpoint_digest

_MANIFEST, _TABLE = "losses.json", "losses.parquet"
_NO_LOSSES = pa.schema([("loss", pa.float64()), ("masked_tokens", pa.int64()), ("correct", pa.int64())]).empty_table()


def score_once(checkpoint: Path, queries: QuerySet, seed: int, allocation: Allocation) -> Path:
    def fill(draft: Path) -> None:
        losses = _score(checkpoint, queries.sequences, seed, allocation) if len(queries.sequences) else _NO_LOSSES
        pq.write_table(losses, draft / _TABLE, compression="zstd")
        write_document(draft / _MANIFEST, "benchmark", {"proteins": queries.digest, "seed": seed})

    folder = paths.EVALUATIONS / fingerprint(
        "losses", checkpoint_digest(checkpoint), queries.digest, seed, PROTOCOL_VERSION
    )
    build_once(folder, fill)
    return folder


def read_losses(folder: Path) -> pa.Table:
    """Row for row with the set's sequences."""
    read_document(folder / _MANIFEST, "benchmark")
    return read_stored(folder / _TABLE)


def _score(checkpoint: Path, sequences: pa.Table, seed: int, allocation: Allocation) -> pa.Table:
    # Stored losses are found and read without waiting for torch.
    from plmflow.benchmarks.inference import device_of, load_for_inference
    from plmflow.training.validation import protein_losses

    model = load_for_inference(checkpoint, allocation)
    return protein_losses(model, sequences, seed, device_of(model))
