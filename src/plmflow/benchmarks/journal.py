"""What an evaluation stores as it goes: its finished pieces, and each example's outcome."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import read_stored
from plmflow.core.atomic import storing
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.requeueing import note_stored_piece

_PIECES = "pieces.json"


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / _PIECES
        self._pieces: Document = read_document(self._path, "benchmark")["pieces"] if self._path.exists() else {}

    def once(self, name: str, compute: Callable[[], Document]) -> Document:
        if name not in self._pieces:
            self._pieces[name] = compute()
            write_document(self._path, "benchmark", {"pieces": self._pieces})
            note_stored_piece()
        piece: Document = self._pieces[name]
        return piece

    def keep(self, name: str, outcomes: pa.Table) -> None:
        with storing(self._folder / f"{name}.parquet") as draft:
            pq.write_table(outcomes, draft, compression="zstd")

    def close(self) -> None:
        self._path.unlink(missing_ok=True)


def outcomes_among(folder: Path, name: str, digests: set[str]) -> pa.Table:
    """Read what `Journal.keep` stored, for the examples whose proteins all have one of these digests."""
    table = read_stored(folder / f"{name}.parquet")
    return table.filter([digests.issuperset(proteins) for proteins in table["digests"].to_pylist()])
