"""The stored validation proteins: each sequence once, in a folder named by their digest."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import RECORDS, read_stored
from plmflow.core.atomic import build_once
from plmflow.core.digest import in_digest_order, name_of_set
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

        def fill(draft: Path) -> None:
            pq.write_table(sequences, draft / _SEQUENCES, compression="zstd")
            write_document(draft / _MANIFEST, "validation_set", {"sequences": len(sequences)})

        folder = root / name_of_set(sequences)
        build_once(folder, fill)
        return cls(folder)

    @property
    def digest(self) -> str:
        return self.folder.name

    def sequences(self) -> pa.Table:
        read_document(self.folder / _MANIFEST, "validation_set")
        return read_stored(self.folder / _SEQUENCES)


def distinct_sequences(records: Iterable[pa.RecordBatch]) -> pa.Table:
    """Return the distinct sequences, in digest order."""
    batches, count = [], 0
    for batch in records:
        batches.append(batch)
        if (count := count + len(batch)) > MAX_RECORDS:
            raise InputError("the validation set", f"it has over {MAX_RECORDS:,} records", "Use a sample of it.")
    return in_digest_order(pa.Table.from_batches(batches, RECORDS)["sequence"])
