"""A protein set's true domains: a file for each of its shards, written by whichever job has that shard."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import Indices
from plmflow.core.checksums import checked
from plmflow.core.documents import from_text, to_text
from plmflow.core.fingerprint import fingerprint
from plmflow.core.parquet import read_stored
from plmflow.corpus.protein_set import ProteinSet, shard_name
from plmflow.homology.pieces import storing_piece
from plmflow.leakage.domains.pfam import Pfam
from plmflow.leakage.domains.search import Hit, search, without_clan_overlaps
from plmflow.leakage.domains.states import Domain

log = logging.getLogger(__name__)

_HITS = pa.schema(
    [
        *((name, pa.int32()) for name in Hit._fields[:-2]),
        ("bits", pa.float64()),
        ("p_value", pa.float64()),
        ("is_kept", pa.bool_()),
    ]
)


class Protein(NamedTuple):
    identifier: str
    sequence: str
    hi: int
    """Half its digest, from which its chances are drawn."""
    hits: list[Hit]

    @property
    def domains(self) -> list[Domain]:
        return [Domain(hit.family, hit.start, hit.stop) for hit in self.hits]


@dataclass(frozen=True)
class Labels:
    root: Path
    proteins: ProteinSet
    pfam: Pfam

    @property
    def folder(self) -> Path:
        return self.root / fingerprint(self.proteins.digest, self.proteins.shards, self.pfam.folder.name)

    def write(self, threads: int, job: int = 0, jobs: int = 1) -> None:
        """Search this job's share of the shards, skipping those that are finished."""
        self.folder.mkdir(parents=True, exist_ok=True)
        left = [index for index in range(job, self.proteins.shards, jobs) if not self._file(index).exists()]
        profiles = self.pfam.profiles() if left else []
        versions = {"pyhmmer": version("pyhmmer")}
        schema = _HITS.with_metadata({"plmflow": to_text("labels", versions)})
        for done, index in enumerate(left, start=1):
            with storing_piece(self._file(index), self.folder, versions) as draft:
                hits = search(profiles, self.proteins.shard(index)["sequence"].to_pylist(), threads)
                kept = set(without_clan_overlaps(hits, self.pfam))
                table = pa.Table.from_pylist([hit._asdict() | {"is_kept": hit in kept} for hit in hits], schema)
                pq.write_table(table, draft, compression="zstd")
            log.info("labelled shard %d of %d", done, len(left))

    def in_shard(self, index: int) -> list[Protein]:
        """Those that have a domain."""
        hits = defaultdict(list)
        for values in zip(*self._kept(index).select(Hit._fields).to_pydict().values(), strict=True):
            hits[values[0]].append(Hit(*values))
        rows = self.proteins.shard(index).take(np.array(list(hits), np.int64)).to_pylist()
        return [
            Protein(row["identifier"], row["sequence"], row["hi"], sorted(own, key=lambda hit: hit.start))
            for row, own in zip(rows, hits.values(), strict=True)
        ]

    def __iter__(self) -> Iterator[Protein]:
        for index in range(self.proteins.shards):
            yield from self.in_shard(index)

    def family_counts(self) -> Indices:
        """How many domains each family has."""
        counts = np.zeros(len(self.pfam.families), np.int64)
        for index in range(self.proteins.shards):
            counts += np.bincount(self._kept(index)["family"].to_numpy(), minlength=len(counts))
        return counts

    def hit_count(self) -> int:
        """Before clan overlaps are resolved."""
        return sum(pq.read_metadata(checked(self._file(index))).num_rows for index in range(self.proteins.shards))

    def tools(self) -> dict[str, str]:
        return from_text("labels", pq.read_schema(checked(self._file(0))).metadata[b"plmflow"], self._file(0))

    def _kept(self, index: int) -> pa.Table:
        table = read_stored(self._file(index))
        from_text("labels", table.schema.metadata[b"plmflow"], self._file(index))
        return table.filter(table["is_kept"])

    def _file(self, index: int) -> Path:
        return self.folder / shard_name(index)
