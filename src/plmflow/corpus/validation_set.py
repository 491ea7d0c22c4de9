"""The stored validation proteins: each sequence once, in a folder named by their digest."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.atomic import build_once
from plmflow.core.contracts import RECORDS, SEQUENCES
from plmflow.core.digest import CollectionDigest, digest_sequences
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError

MAX_RECORDS = 1_000_000

_MANIFEST, _SEQUENCES = "validation_set.json", "sequences.parquet"


@dataclass(frozen=True)
class ValidationSet:
    folder: Path

    @classmethod
    def store(cls, records: Iterable[pa.RecordBatch], root: Path) -> "ValidationSet":
        sequences = distinct_sequences(records)
        digest = CollectionDigest()
        digest.add(sequences)

        def fill(draft: Path) -> None:
            pq.write_table(sequences, draft / _SEQUENCES, compression="zstd")
            write_document(draft / _MANIFEST, "validation_set", {"sequences": len(sequences)})

        folder = root / digest.hex()[:16]
        build_once(folder, fill)
        return cls(folder)

    @property
    def digest(self) -> str:
        return self.folder.name

    def sequences(self) -> pa.Table:
        read_document(self.folder / _MANIFEST, "validation_set")
        return pq.read_table(self.folder / _SEQUENCES)


def distinct_sequences(records: Iterable[pa.RecordBatch]) -> pa.Table:
    """As `contracts.SEQUENCES`, in digest order, so that names, order and repeats change nothing."""
    batches, count = [], 0
    for batch in records:
        batches.append(batch)
        if (count := count + len(batch)) > MAX_RECORDS:
            raise InputError("the validation set", f"it has over {MAX_RECORDS:,} records", "Use a sample of it.")
    sequences = pa.Table.from_batches(batches, RECORDS)["sequence"].cast(pa.large_string()).unique()
    hi, lo = digest_sequences(sequences)
    return pa.Table.from_arrays([hi, lo, sequences], schema=SEQUENCES).take(np.lexsort((lo, hi)))
