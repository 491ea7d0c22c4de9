"""A stored corpus: parts, each of Parquet files of sequences in digest order, with one weight."""

import resource
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import residues_in
from plmflow.core.atomic import build_once
from plmflow.core.checksums import Damaged, checked
from plmflow.core.digest import CollectionDigest
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import first_line
from plmflow.core.fingerprint import fingerprint

MANIFEST = "corpus.json"

# A block is a Parquet row group, and the unit of reading. Its size is part of the order of training data.
BLOCK_ROWS = 4096
BLOCKS_PER_FILE = 512
# This many blocks are shuffled together, so that a sequence has other neighbours in each pass.
WINDOW_BLOCKS = 8

_CHECKED_WHOLE_BYTES = 64 << 20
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
    window_blocks: int = WINDOW_BLOCKS
    """A corpus of hundreds of parts holds only one block of each in memory. The parts already mix its batches."""
    selection: Document | None = None
    """How many records the filters kept and dropped."""

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        manifest = read_document(folder / MANIFEST, "corpus")
        return cls(folder, [WeightGroup(**part) for part in manifest.pop("parts")], **manifest)

    @property
    def digest(self) -> str:
        """A digest of the sequences and their weights. It names the runs, so a rebuilt corpus retrains nothing."""
        window = [] if self.window_blocks == WINDOW_BLOCKS else [self.window_blocks]
        return fingerprint([(part.weight, part.digest) for part in self.parts], *window)

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def block(self, part: WeightGroup, block: int) -> pa.Array:
        path = self.folder / part.files[block // BLOCKS_PER_FILE]
        rows = min(BLOCK_ROWS, part.rows - block * BLOCK_ROWS)
        # A step reads a block here and there, so a large file is checked page by page and never whole.
        if not path.exists() or path.stat().st_size <= _CHECKED_WHOLE_BYTES:
            checked(path)
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                found = file.read_row_group(block % BLOCKS_PER_FILE, use_threads=False)["sequence"].combine_chunks()
        except (OSError, ValueError, KeyError, pa.ArrowException) as error:
            raise Damaged.at(path, first_line(error)) from None
        if len(found) != rows or found.null_count:
            raise Damaged.at(path, f"a block has {len(found) - found.null_count:,} sequences in place of {rows:,}")
        return found


def write_corpus(folder: Path, batches: Iterable[pa.RecordBatch], selection: Document | None = None) -> Corpus:
    """Unless it exists, make a corpus of rows (hi, lo, sequence, weight) that come in digest order.

    If the weights are rounded from a column `exact`, each part gets its rows' mean, so that its share is exact.
    """

    def fill(draft: Path) -> None:
        writers: dict[int, _PartWriter] = {}
        about: Document = {"selection": selection} if selection else {}
        _allow_many_open_files()
        with ExitStack() as stack:
            for batch in batches:
                about |= {"window_blocks": 1} if "exact" in batch.schema.names else {}
                for weight, rows in _by_weight(batch):
                    if weight not in writers:
                        writers[weight] = stack.enter_context(closing(_PartWriter(draft, weight)))
                    writers[weight].add(rows)
            parts = [asdict(writers[weight].finish()) for weight in sorted(writers)]
        write_document(draft / MANIFEST, "corpus", {"parts": parts, **about})

    build_once(folder, fill)
    return Corpus.open(folder)


def _allow_many_open_files() -> None:
    """Each part has a file open, and there may be more parts than the usual soft limit of 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))


def _by_weight(batch: pa.RecordBatch) -> Iterator[tuple[int, pa.RecordBatch]]:
    weights = batch["weight"].to_numpy()
    order = np.argsort(weights, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(weights[order])) + 1) if len(batch) else []:
        yield int(weights[rows[0]]), batch.take(rows)


class _PartWriter:
    def __init__(self, folder: Path, weight: int) -> None:
        self._folder, self._weight = folder, weight
        self._digest = CollectionDigest()
        self._held: list[pa.Array] = []
        self._held_rows = self._rounded_off = 0
        self._writer: pq.ParquetWriter | None = None
        self._files: list[str] = []
        self._rows = self._residues = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self._digest.add(batch)
        if "exact" in batch.schema.names:
            self._rounded_off += int((batch["exact"].to_numpy() - self._weight).sum())
        self._held.append(batch["sequence"].cast(pa.large_string()))
        self._held_rows += len(batch)
        while self._held_rows >= BLOCK_ROWS:
            self._write_block()

    def finish(self) -> WeightGroup:
        if self._held_rows:
            self._write_block()
        weight = self._weight + self._rounded_off // self._rows
        return WeightGroup(weight, self._rows, self._residues, self._digest.hex(), self._files)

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
        held = pa.table([pa.chunked_array(self._held)], schema=_SCHEMA)
        block, self._held = held[:BLOCK_ROWS], held["sequence"][BLOCK_ROWS:].chunks
        self._held_rows -= len(block)
        self._writer.write_table(block)
        self._rows += len(block)
        self._residues += residues_in(block["sequence"])
