"""Storing a search one shard at a time, so that a killed one continues, with the same programs from first to last."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, SEQUENCES, residues_in
from plmflow.core.atomic import remove_drafts, storing
from plmflow.core.documents import read_document, update_document, write_document
from plmflow.core.errors import PlmflowError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.iterables import gathered
from plmflow.core.locks import locked
from plmflow.core.messages import Progress
from plmflow.core.requeueing import note_stored_piece
from plmflow.homology.searcher import StoredSearcher

_PROGRAMS = "programs.json"


@contextmanager
def storing_piece(path: Path, search: Path, versions: Mapping[str, str]) -> Iterator[Path]:
    """Yield a draft, which becomes `path` if the block succeeds. `search` is the folder of the whole search."""
    _require_same(search, versions)
    with storing(path) as draft:
        yield draft
        # Another job may have stored the first piece meanwhile.
        _require_same(search, versions)
        update_document(search / _PROGRAMS, "programs", {"versions": versions})
    note_stored_piece()


def versions_in(search: Path) -> dict[str, str]:
    """Return the programs' versions that a search recorded. There are none until a piece is stored."""
    return read_document(search / _PROGRAMS, "programs")["versions"] if (search / _PROGRAMS).exists() else {}


def _require_same(search: Path, versions: Mapping[str, str]) -> None:
    for program, earlier in versions_in(search).items():
        if versions.get(program, earlier) != earlier:
            raise PlmflowError(
                search,
                f"this search was begun with {program} {earlier}, and this job has {versions[program]}",
                "Two versions may not find the same hits. Go back to the first, or delete this folder to search anew. "
                f"If you know them to agree, delete only its {_PROGRAMS}.",
            )


MANIFEST = "hits.json"
SHARD_RESIDUES = 1_000_000_000

_MEASURES = HITS.names[2:]
_STORED = pa.schema(
    [(name, pa.uint64()) for name in ("query_hi", "query_lo", "hi", "lo")] + [HITS.field(name) for name in _MEASURES]
)


def hits_folder(queries_digest: str, searcher: StoredSearcher, layer_name: str) -> Path:
    return paths.HITS / queries_digest / fingerprint(searcher.settings()) / layer_name


def search_once(
    folder: Path,
    searcher: StoredSearcher,
    queries: pa.Table,
    targets: Iterable[pa.RecordBatch],
    target_count: int,
    allocation: Allocation,
    shard_residues: int = SHARD_RESIDUES,
) -> None:
    """Fill `folder` with the hits between two tables of sequences, unless that has been done."""
    with locked(folder):
        if (folder / MANIFEST).exists():
            return
        remove_drafts(folder)
        program = str(searcher.settings()["program"])
        versions = {program: searcher.version()}
        progress = Progress("searching", target_count)
        files, done = [], 0
        for shard in _shards(targets, shard_residues):
            # A shard is named by its rows, so that one that was cut differently is never taken for it.
            path = folder / f"{done}-{done + len(shard)}.parquet"
            if not path.exists():
                with storing_piece(path, folder, versions) as draft:
                    _search_shard(draft, searcher, queries, shard, allocation)
            files.append(path.name)
            done += len(shard)
            progress.update(done)
        version = (versions | versions_in(folder))[program]
        write_document(folder / MANIFEST, "hits", {"settings": searcher.settings(), "version": version, "files": files})


def hit_files(folder: Path) -> list[Path]:
    return [folder / name for name in read_document(folder / MANIFEST, "hits")["files"]]


def program_version(*folders: Path) -> str:
    """Name the versions that made some hits. Each layer is searched alone, so a history may have met several."""
    return " and ".join(dict.fromkeys(read_document(folder / MANIFEST, "hits")["version"] for folder in folders))


def _shards(batches: Iterable[pa.RecordBatch], shard_residues: int) -> Iterator[pa.Table]:
    for pieces in gathered(filter(len, batches), lambda batch: residues_in(batch["sequence"]), shard_residues):
        shard = pa.Table.from_batches(pieces, SEQUENCES).combine_chunks()
        # They would double the memory for as long as the search takes.
        pieces.clear()
        yield shard


def _search_shard(
    path: Path, searcher: StoredSearcher, queries: pa.Table, shard: pa.Table, allocation: Allocation
) -> None:
    # Search programs miss very short and repetitive sequences, even when they are identical.
    identical = queries.select(["hi", "lo"]).join(shard.select(["hi", "lo"]), ["hi", "lo"], join_type="inner")
    identical = identical.sort_by([("hi", "ascending"), ("lo", "ascending")])
    measures = [np.full(len(identical), 0.0 if name == "evalue" else 1.0) for name in _MEASURES]
    with pq.ParquetWriter(path, _STORED, compression="zstd") as writer:
        writer.write_table(pa.Table.from_arrays([*identical.columns, *identical.columns, *measures], schema=_STORED))
        sequences = (table["sequence"].combine_chunks() for table in (queries, shard))
        for hits in searcher.search(next(sequences), next(sequences), allocation):
            query, target = (
                table.select(["hi", "lo"]).take(hits[side]) for table, side in ((queries, "query"), (shard, "target"))
            )
            stored = pa.Table.from_arrays([*query.columns, *target.columns, *hits.columns[2:]], schema=_STORED)
            differ = (pc.field("hi") != pc.field("query_hi")) | (pc.field("lo") != pc.field("query_lo"))
            writer.write_table(stored.filter(differ))
