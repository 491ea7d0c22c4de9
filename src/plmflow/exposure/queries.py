"""A test set: its members as they are named, and their distinct sequences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import read_stored
from plmflow.core.atomic import build_once
from plmflow.core.digest import in_digest_order, name_of_set
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.validation_set import MAX_RECORDS
from plmflow.exposure import STORE

# A member is a task, an identifier and a sequence. The task is empty where a set has no parts.
Member = tuple[str, str, str]

_MEMBERS = pa.schema([("task", pa.string()), ("identifier", pa.string()), ("row", pa.int64())])
_MANIFEST = "test_set.json"


@dataclass(frozen=True)
class QuerySet:
    members: pa.Table
    """The set's members, in their given order. A member's `row` is that of its sequence."""
    sequences: pa.Table
    """The distinct sequences, in digest order."""

    @classmethod
    def of(cls, members: Iterable[Member], place: object) -> "QuerySet":
        listed = list(islice(members, MAX_RECORDS + 1))
        if len(listed) > MAX_RECORDS:
            raise InputError(place, f"it has over {MAX_RECORDS:,} proteins", "Use a sample of it.")
        sequences = in_digest_order(pa.array([sequence for _, _, sequence in listed], pa.large_string()))
        rows = {sequence: row for row, sequence in enumerate(sequences["sequence"].to_pylist())}
        columns = [[member[0] for member in listed], [member[1] for member in listed], [rows[m[2]] for m in listed]]
        return cls(pa.table(columns, schema=_MEMBERS), sequences)

    @classmethod
    def open(cls, folder: Path) -> "QuerySet":
        read_document(folder / _MANIFEST, "validation_set")
        return cls(*(read_stored(folder / f"{name}.parquet") for name in ("members", "sequences")))

    def store(self) -> Path:
        def fill(draft: Path) -> None:
            pq.write_table(self.members, draft / "members.parquet", compression="zstd")
            pq.write_table(self.sequences, draft / "sequences.parquet", compression="zstd")
            write_document(draft / _MANIFEST, "validation_set", {"sequences": len(self.sequences)})

        folder = STORE / "sets" / fingerprint(self.digest, self.members.to_pydict())
        build_once(folder, fill)
        return folder

    @property
    def digest(self) -> str:
        """The set's name, made as a validation set's is, so that equal sets share their stored hits."""
        return name_of_set(self.sequences)

    def digests(self) -> pa.Table:
        """Return the columns `row`, `query_hi` and `query_lo`, to join with hits."""
        rows = np.arange(len(self.sequences))
        return pa.table({"row": rows, "query_hi": self.sequences["hi"], "query_lo": self.sequences["lo"]})

    def listed(self) -> Iterator[Member]:
        sequences = self.sequences["sequence"].take(self.members["row"])
        columns = (self.members["task"], self.members["identifier"], sequences)
        return zip(*(column.to_pylist() for column in columns), strict=True)

    def rows_by_task(self) -> dict[str, list[int]]:
        """Return the rows of each task's distinct sequences."""
        rows: dict[str, set[int]] = {}
        for task, row in zip(self.members["task"].to_pylist(), self.members["row"].to_pylist(), strict=True):
            rows.setdefault(task, set()).add(row)
        return {task: sorted(among) for task, among in rows.items()}


def members_of(records: Iterable[pa.RecordBatch]) -> Iterator[Member]:
    for batch in records:
        for identifier, sequence in zip(batch["identifier"].to_pylist(), batch["sequence"].to_pylist(), strict=True):
            yield "", identifier, sequence
