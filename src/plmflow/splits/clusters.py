"""The fourth step: keeping one record of each cluster of train, and of test."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Indices
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.homology.cascade import Cascade
from plmflow.homology.mmseqs import cluster
from plmflow.homology.phmmer import Phmmer
from plmflow.homology.searcher import Pairs
from plmflow.homology.windows import WINDOW
from plmflow.sources.writing import as_fasta, as_sheet
from plmflow.splits.config import SplitSettings
from plmflow.splits.sets import Profile, identifiers_of, records_of
from plmflow.splits.split import Split

CLUSTERED = ("train", "test")

_COUNTS = "counts.json"


def clusters_folder(split: Split, name: str) -> Path:
    by_domains = "-by-phmmer" if split.settings.is_clustered_by_domains(name) else ""
    return split.folder / f"{name}-at-{split.settings.identity_of(name)}{by_domains}"


def read_clustered_counts(split: Split, name: str) -> Document:
    return read_document(clusters_folder(split, name) / _COUNTS, "split")


def write_clusters(split: Split, name: str, allocation: Allocation) -> None:
    def fill(draft: Path) -> None:
        firsts = [identifiers_of(rows["header"].filter(is_first)) for rows, is_first in _marked(split, name)]
        identifiers = pa.chunked_array(firsts, pa.string()).cast(pa.large_string()).combine_chunks()
        distinct = (rows["sequence"].filter(is_first) for rows, is_first in _marked(split, name))
        if split.settings.is_clustered_by_domains(name):
            sequences = pa.chunked_array(distinct, pa.large_string()).combine_chunks()
            representatives = _cluster_by_domains(sequences, split.settings, allocation)
        else:
            representatives = cluster(distinct, len(identifiers), split.settings.identity_of(name), allocation)
        profile, seen = Profile(), 0
        with (draft / f"{name}.fasta").open("wb") as fasta, (draft / f"{name}.clusters.tsv").open("wb") as table:
            table.write(b"representative\tmember\n")
            for rows, is_first in _marked(split, name):
                numbers = seen + np.cumsum(is_first) - 1
                seen += int(is_first.sum())
                table.write(as_sheet(identifiers.take(representatives[numbers]), identifiers_of(rows["header"])))
                kept = rows.filter(is_first & (representatives[numbers] == numbers))
                fasta.write(as_fasta(kept["header"], kept["sequence"]))
                profile.add(kept["sequence"])
        write_document(draft / _COUNTS, "split", {"identity": split.settings.identity_of(name), **profile.summary()})

    build_once(clusters_folder(split, name), fill)


def _cluster_by_domains(sequences: pa.Array, settings: SplitSettings, allocation: Allocation) -> Indices:
    """Longest first, let each sequence stand for those with which pHMMER's best domain is over the identity."""
    links = Pairs.of(Cascade(settings, allocation).links_within(sequences))
    shown, phmmer = pc.utf8_slice_codeunits(sequences, 0, WINDOW), Phmmer(settings.evalue, settings.db_size)
    hits = pa.Table.from_batches(phmmer.search(shown, shown, allocation, links.both_ways()), HITS)
    alike = dict(Pairs.of(hits.filter(pc.field("identity") > settings.test_identity)).both_ways().by_query())
    representatives = np.full(len(sequences), -1)
    for row in np.argsort(-pc.binary_length(sequences).to_numpy(), kind="stable").tolist():
        if representatives[row] < 0:
            members = np.append(alike.get(row, row), row)
            representatives[members[representatives[members] < 0]] = row
    return representatives


def _marked(split: Split, name: str) -> Iterator[tuple[pa.RecordBatch, NDArray[np.bool_]]]:
    """Mark the first record of each sequence, since MMseqs2 would miss that two peptides are the same."""
    previous = None
    for rows in records_of(split, name):
        digests = np.column_stack([rows["hi"].to_numpy(), rows["lo"].to_numpy()])
        yield (
            rows,
            np.append(previous is None or (digests[0] != previous).any(), (digests[1:] != digests[:-1]).any(axis=1)),
        )
        previous = digests[-1]
