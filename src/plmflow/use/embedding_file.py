"""Embedding a whole file into Parquet, a piece at a time, so that memory is bounded and a stop loses little."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.benchmarks.embedding import Embedder, Vectors
from plmflow.benchmarks.inference import device_of
from plmflow.core.arrow import offsets_of
from plmflow.core.atomic import replacing, storing
from plmflow.core.checksums import problem_of
from plmflow.core.documents import Document, to_text
from plmflow.core.fingerprint import fingerprint
from plmflow.core.iterables import gathered
from plmflow.core.locks import lock_file, locked
from plmflow.core.messages import Progress

log = logging.getLogger(__name__)

# A piece has about this many residues, which take seconds to minutes.
_CPU_RESIDUES, _GPU_RESIDUES = 1 << 15, 1 << 22
_PIECE_BYTES = 64 << 20
_GROUP_BYTES = 4 << 20


def embed_file(
    embedder: Embedder, records: Iterable[pa.RecordBatch], residues: int | None, out: Path, about: Document
) -> None:
    """Write the file. `about` is all that decides the vectors, and `residues` is their number, if that is known."""
    work = out.with_name(f".{out.name}.work")
    try:
        with locked(work):
            pieces = list(_pieces(embedder, records, residues, work, about))
            _join(pieces, out, about)
            shutil.rmtree(work)
    finally:
        if not work.exists():
            lock_file(work).unlink(missing_ok=True)


def _pieces(
    embedder: Embedder, records: Iterable[pa.RecordBatch], residues: int | None, work: Path, about: Document
) -> Iterator[Path]:
    """Store each piece under a name made of its proteins and the settings, unless it is there and whole."""
    most = _GPU_RESIDUES if device_of(embedder.model).type == "cuda" else _CPU_RESIDUES
    vector_bytes = 4 * embedder.model.config.width

    def share(row: tuple[str, str]) -> int:
        size = vector_bytes * (len(row[1]) if about["per_residue"] else 1)
        return max(len(row[1]), size * most // _PIECE_BYTES)

    rows = (
        row
        for batch in records
        for row in zip(*(batch[name].to_pylist() for name in ("identifier", "sequence")), strict=True)
    )
    progress, done, kept = None, 0, 0
    for piece in gathered(rows, share, most):
        path, size = work / f"{fingerprint(about, piece)}.parquet", sum(len(sequence) for _, sequence in piece)
        if not problem_of(path):
            kept += len(piece)
        else:
            if kept and not progress:
                log.info("going on after the %s proteins that were embedded before", f"{kept:,}")
            progress = progress or Progress("embedding", residues, done)
            with storing(path) as draft:
                pq.write_table(_table(embedder, piece, about["per_residue"]), draft, use_dictionary=False)
            progress.update(done + size, f"{done + size:,} residues")
        done += size
        yield path


def _table(embedder: Embedder, piece: list[tuple[str, str]], per_residue: bool) -> pa.Table:
    identifiers, sequences = zip(*piece, strict=True)
    if not per_residue:
        return pa.table({"identifier": identifiers, "embedding": _as_lists(embedder.means(sequences))})
    vectors, offsets = embedder.residues(sequences), offsets_of(np.array(list(map(len, sequences))))
    means = np.array([of.mean(axis=0, dtype=np.float64) for of in np.split(vectors, offsets[1:-1])], np.float32)
    by_protein = pa.LargeListArray.from_arrays(offsets, _as_lists(vectors))
    return pa.table({"identifier": identifiers, "embedding": _as_lists(means), "residues": by_protein})


def _as_lists(vectors: Vectors) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])


def _join(pieces: list[Path], out: Path, about: Document) -> None:
    schema = pq.read_schema(pieces[0]).with_metadata({"plmflow": to_text("embeddings", about)})
    with replacing(out) as draft, pq.ParquetWriter(draft, schema, use_dictionary=False, write_statistics=False) as file:
        for group in gathered(pieces, lambda path: path.stat().st_size, _GROUP_BYTES):
            file.write_table(pa.concat_tables(pq.ParquetFile(path).read(use_threads=False) for path in group))
