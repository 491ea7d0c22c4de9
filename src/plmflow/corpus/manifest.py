"""A stored corpus: parts, each of Parquet files of sequences in digest order, with one weight."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core.arrow import residues_in
from plmflow.core.atomic import build_once
from plmflow.core.digest import CollectionDigest
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint

MANIFEST = "corpus.json"

# A block is a Parquet row group, and the unit of reading. Its size is part of the order of training data.
BLOCK_ROWS = 4096
BLOCKS_PER_FILE = 512

_SCHEMA = pa.schema([("sequence", pa.large_string())])


@dataclass(frozen=True)
class WeightGroup:
    weight: int
    rows: int
    residues: int
    digest: str
    files: list[str]


@dataclass(frozen=True)
class Corpus:
    folder: Path
    parts: list[WeightGroup]

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        return cls(folder, [WeightGroup(**part) for part in read_document(folder / MANIFEST, "corpus")["parts"]])

    @property
    def digest(self) -> str:
        """A digest of the sequences and their weights. It names the runs, so a rebuilt corpus retrains nothing."""
        return fingerprint([(part.weight, part.digest) for part in self.parts])

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


def write_corpus(folder: Path, batches: Iterable[pa.RecordBatch]) -> Corpus:
    """Unless it exists, make a corpus of rows (hi, lo, sequence, weight) that come in digest order."""

    def fill(draft: Path) -> None:
        writers: dict[int, _PartWriter] = {}
        with ExitStack() as stack:
            for batch in batches:
                for weight in pc.unique(batch["weight"]).to_pylist():
                    if weight not in writers:
                        writers[weight] = stack.enter_context(closing(_PartWriter(draft, weight)))
                    writers[weight].add(batch.filter(pc.equal(batch["weight"], weight)))
            parts = [asdict(writers[weight].finish()) for weight in sorted(writers)]
        write_document(draft / MANIFEST, "corpus", {"parts": parts})

    build_once(folder, fill)
    return Corpus.open(folder)


class _PartWriter:
    def __init__(self, folder: Path, weight: int) -> None:
        self._folder, self._weight = folder, weight
        self._digest = CollectionDigest()
        self._held = _SCHEMA.empty_table()
        self._writer: pq.ParquetWriter | None = None
        self._files: list[str] = []
        self._rows = self._residues = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._digest.add(batch)
        self._held = pa.concat_tables([self._held, pa.table(batch.select(["sequence"])).cast(_SCHEMA)])
        while len(self._held) >= BLOCK_ROWS:
            self._write_block()

    def finish(self) -> WeightGroup:
        if len(self._held):
            self._write_block()
        return WeightGroup(self._weight, self._rows, self._residues, self._digest.hex(), self._files)

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write_block(self) -> None:
        if self._writer is None or self._rows % (BLOCK_ROWS * BLOCKS_PER_FILE) == 0:
            self.close()
            self._files.append(f"weight{self._weight}-{len(self._files):04d}.parquet")
            self._writer = pq.ParquetWriter(
                self._folder / self._files[-1],
                _SCHEMA,
                compression="zstd",
                compression_level=1,
                use_dictionary=False,
                column_encoding="DELTA_LENGTH_BYTE_ARRAY",
                write_statistics=False,
                write_page_checksum=True,
            )
        block = self._held.slice(0, BLOCK_ROWS)
        self._held = self._held.slice(BLOCK_ROWS)
        self._writer.write_table(block)
        self._rows += len(block)
        self._residues += residues_in(block["sequence"])
