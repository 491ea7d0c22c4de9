"""BLASTp, with its default scoring and composition adjustment."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS
from plmflow.core.iterables import map_in_order
from plmflow.homology.searcher import MEAN_LENGTH, Pairs, read_hits, run_program, scratch_folder, write_numbered

_OUTPUT = "6 qseqid sseqid evalue nident length qstart qend qlen sstart send slen"
# BLAST searches all against all, so given pairs are taken a few queries at a time.
_QUERIES_AT_ONCE = 200
# BLAST also applies -evalue before adjusting for composition, and so loses pairs that would end up significant.
_PRELIMINARY_SLACK = 1000


@dataclass(frozen=True)
class Blast:
    evalue: float
    db_size: int

    def version(self) -> str:
        return run_program(["blastp", "-version"]).split()[1]

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        if pairs is None:
            return iter(self._all_against_all(queries, targets, allocation))
        groups = np.unique(pairs.queries, return_inverse=True)[1] // _QUERIES_AT_ONCE
        blocks = (pairs[groups == group] for group in np.unique(groups))
        alone = replace(allocation, threads=1)
        found = map_in_order(lambda block: self._among(queries, targets, block, alone), blocks, allocation.threads)
        return chain.from_iterable(found)

    def _among(
        self, queries: pa.Array, targets: pa.Array, pairs: Pairs, allocation: Allocation
    ) -> list[pa.RecordBatch]:
        query_rows = np.unique(pairs.queries)
        target_rows = np.unique(pairs.targets)
        batches = []
        for hits in self._all_against_all(queries.take(query_rows), targets.take(target_rows), allocation):
            local = Pairs.of(hits)
            found = Pairs(query_rows[local.queries], target_rows[local.targets])
            renumbered = pa.RecordBatch.from_arrays([found.queries, found.targets, *hits.columns[2:]], schema=HITS)
            batches.append(renumbered.filter(np.isin(found.codes(), pairs.codes())))
        return batches

    def _all_against_all(self, queries: pa.Array, targets: pa.Array, allocation: Allocation) -> list[pa.RecordBatch]:
        if len(queries) == 0 or len(targets) == 0:
            return []
        with scratch_folder(allocation) as folder:
            write_numbered(folder / "queries", [queries])
            write_numbered(folder / "targets", [targets])
            # Version 4 does not map a 300 GB sparse file, which some clusters forbid.
            options = ("-out", "targets", "-title", "targets", "-dbtype", "prot", "-blastdb_version", 4)
            # Given a file's name, it guesses the format, and takes sequences that are rich in U, J or O for none.
            with (folder / "targets").open("rb") as fasta:
                run_program(["makeblastdb", *options], folder, fasta)
            command = [
                *("blastp", "-query", "queries", "-db", "targets", "-out", "hits", "-outfmt", _OUTPUT),
                *("-evalue", self.evalue * _PRELIMINARY_SLACK, "-dbsize", self.db_size * MEAN_LENGTH),
                *("-max_target_seqs", max(len(targets), 500), "-num_threads", allocation.threads),
            ]
            run_program(command, folder)
            batches = read_hits(folder / "hits", len(queries), len(targets))
            return [hits.filter(pc.field("evalue") <= self.evalue) for hits in batches]
