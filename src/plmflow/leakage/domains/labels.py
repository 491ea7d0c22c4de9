"""The ground truth: Pfam's hits at the gathering thresholds, and which of them are a protein's domains."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextSequence
from pyhmmer.plan7 import HMM, Pipeline

from plmflow.core.arrow import Indices, read_stored
from plmflow.core.checksums import checked
from plmflow.core.documents import from_text, to_text
from plmflow.core.fingerprint import fingerprint
from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.corpus.protein_set import ProteinSet, shard_name
from plmflow.homology.hit_store import storing_piece
from plmflow.leakage.domains.pfam import Pfam
from plmflow.leakage.domains.transitions import Domain

log = logging.getLogger(__name__)

# HMMER takes no longer sequence.
MAX_LENGTH = 100_000

_AMINO = Alphabet.amino()


class Hit(NamedTuple):
    row: int
    family: int
    start: int
    """The start of the hit's envelope, as in Pfam's own alignments."""
    stop: int
    aligned_start: int
    aligned_stop: int
    profile_start: int
    profile_stop: int
    bits: float
    p_value: float


def search(profiles: "Sequence[HMM[Any]]", sequences: Sequence[str], threads: int) -> list[Hit]:
    """Find what `hmmsearch --cut_ga` reports. Its thresholds are scores, so no hit depends on the other targets."""
    rows = [row for row, text in enumerate(sequences) if len(text) <= MAX_LENGTH]
    if len(rows) < len(sequences):
        log.warning("%d proteins are too long for HMMER, and get no domains", len(sequences) - len(rows))
    digital = (TextSequence(name=str(row), sequence=sequences[row]).digitize(_AMINO) for row in rows)
    block = DigitalSequenceBlock(_AMINO, digital)

    def search_one(family: int) -> list[Hit]:
        found = Pipeline(_AMINO, bit_cutoffs="gathering").search_hmm(profiles[family], block)
        return [
            Hit(
                int(protein.name),
                family,
                domain.env_from,
                domain.env_to,
                domain.alignment.target_from,
                domain.alignment.target_to,
                domain.alignment.hmm_from,
                domain.alignment.hmm_to,
                domain.score,
                domain.pvalue,
            )
            for protein in found.reported
            for domain in protein.domains.reported
        ]

    hits = []
    progress = Progress("searching with Pfam", len(profiles))
    for done, more in enumerate(map_in_order(search_one, range(len(profiles) if rows else 0), threads), start=1):
        hits += more
        progress.update(done)
    return sorted(hits)


def without_clan_overlaps(hits: Iterable[Hit], pfam: Pfam) -> list[Hit]:
    """Apply Pfam's rule, which drops a hit whose alignment overlaps a more significant one of its clan.

    Families that Pfam declares to nest are exempt.
    """

    def compete(a: Hit, b: Hit) -> bool:
        clan = pfam.families[a.family].clan
        overlap = a.aligned_start <= b.aligned_stop and b.aligned_start <= a.aligned_stop
        is_exempt = not clan or clan != pfam.families[b.family].clan or (a.family, b.family) in pfam.nestings
        return overlap and not is_exempt

    resolved = []
    for _, of_protein in groupby(sorted(hits), lambda hit: hit.row):
        kept: list[Hit] = []
        # Very small P-values are all 0.
        for hit in sorted(of_protein, key=lambda hit: (hit.p_value, -hit.bits)):
            if not any(compete(hit, other) for other in kept):
                kept.append(hit)
        resolved += sorted(kept, key=lambda hit: (hit.start, hit.stop, hit.family))
    return resolved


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
    """The high half of its digest, which seeds its random choices."""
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
        """Return a shard's proteins that have a domain."""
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
        """Count each family's domains."""
        counts = np.zeros(len(self.pfam.families), np.int64)
        for index in range(self.proteins.shards):
            counts += np.bincount(self._kept(index)["family"].to_numpy(), minlength=len(counts))
        return counts

    def hit_count(self) -> int:
        """Count the hits before clan overlaps are resolved."""
        return sum(pq.read_metadata(checked(self._file(index))).num_rows for index in range(self.proteins.shards))

    def tools(self) -> dict[str, str]:
        return from_text("labels", pq.read_schema(checked(self._file(0))).metadata[b"plmflow"], self._file(0))

    def _kept(self, index: int) -> pa.Table:
        table = read_stored(self._file(index))
        from_text("labels", table.schema.metadata[b"plmflow"], self._file(index))
        return table.filter(table["is_kept"])

    def _file(self, index: int) -> Path:
        return self.folder / shard_name(index)
