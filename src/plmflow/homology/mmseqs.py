"""Searching and clustering with MMseqs2. Clustering keeps its default rule, that 80% of both sequences are covered."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices, residues_in
from plmflow.homology.searcher import MEAN_LENGTH, Pairs, read_hits, run_program, scratch_folder, write_numbered

_OUTPUT = "query,target,evalue,nident,alnlen,qstart,qend,qlen,tstart,tend,tlen"
# MMseqs2 cannot be told a database size. Its E-values are proportional to the targets' residues only once those
# are many, so a smaller database is filled up with X, which matches nothing.
_MIN_RESIDUES = 1 << 22
_FILLER_LENGTH = 1 << 14
# It also fails if no sequence is long enough for a seed, as among peptides, so it always gets one that is.
DECOY = "WCHMYFNQKPDITRESVGAL" * 2
# Aligning so many pairs, of sequences and of residues, takes a fraction of a second.
_FEW_PAIRS, _FEW_CELLS = 5000, 200_000_000


@dataclass(frozen=True)
class Mmseqs:
    evalue: float
    db_size: int
    sensitivity: float = 7.5

    def settings(self) -> dict[str, object]:
        return {"program": "mmseqs", **asdict(self)}

    def version(self) -> str:
        return mmseqs_version()

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        if len(queries) == 0 or len(targets) == 0:
            return
        if pairs is not None or not self._are_few_and_unrelated(queries, targets, allocation):
            yield from self._align(queries, targets, allocation, pairs)

    def _align(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None
    ) -> Iterator[pa.RecordBatch]:
        residues = residues_in(targets) + len(DECOY)
        missing = max(0, _MIN_RESIDUES - residues)
        filler = ["X" * min(_FILLER_LENGTH, missing - start) for start in range(0, missing, _FILLER_LENGTH)]
        scale = self.db_size * MEAN_LENGTH / (residues + missing)
        common = ("--threads", allocation.threads, "-v", 1)
        with scratch_folder(allocation) as folder:
            create_database([queries], folder, "queries")
            create_database([targets, pa.array([DECOY, *filler])], folder, "targets")
            if pairs is None:
                self._prefilter(folder, len(targets) + 1, allocation)
            else:
                _store_as_candidates(pairs, folder)
            # Without a backtrace, identity is estimated from the score.
            options = ("-a", 1, "-e", self.evalue / scale)
            mmseqs(folder, "align", "queries", "targets", "candidates", "found", *options, *common)
            mmseqs(folder, "convertalis", "queries", "targets", "found", "hits", "--format-output", _OUTPUT, *common)
            for hits in read_hits(folder / "hits", len(queries), len(targets) + 1, scale):
                yield hits.filter(pc.field("target") < len(targets))

    def _are_few_and_unrelated(self, queries: pa.Array, targets: pa.Array, allocation: Allocation) -> bool:
        """The prefilter takes seconds to start, and only narrows down the pairs. If none aligns, it is spared."""
        if len(queries) * len(targets) > _FEW_PAIRS or residues_in(queries) * residues_in(targets) > _FEW_CELLS:
            return False
        every_pair = Pairs(*np.divmod(np.arange(len(queries) * len(targets)), len(targets)))
        return not sum(map(len, self._align(queries, targets, allocation, every_pair)))

    def _prefilter(self, folder: Path, target_count: int, allocation: Allocation) -> None:
        mmseqs(
            folder,
            *("prefilter", "queries", "targets", "candidates", "-s", self.sensitivity, "--max-seqs", target_count),
            # Left to itself, it picks k by the size of the shard, and overlooks repeats, which can leak too.
            *("-k", 6, "--mask", 0, "--comp-bias-corr", 0),
            *("--threads", allocation.threads, "-v", 1, *memory_limit(allocation)),
        )


def _store_as_candidates(pairs: Pairs, folder: Path) -> None:
    """Give MMseqs2 these pairs in place of its prefilter's, so that they are found at any sensitivity."""
    ordered = pairs[np.argsort(pairs.codes())]
    np.savetxt(folder / "pairs", np.column_stack([ordered.queries, ordered.targets]), fmt="%d\t%d\t0\t0")
    mmseqs(folder, "tsv2db", "pairs", "candidates", "--output-dbtype", 7, "-v", 1)


def mmseqs_version() -> str:
    return run_program(["mmseqs", "version"]).strip()


def mmseqs(folder: Path, *arguments: object) -> None:
    run_program(["mmseqs", *arguments], folder)


def memory_limit(allocation: Allocation) -> tuple[str, str]:
    return "--split-memory-limit", f"{allocation.memory_mb * 3 // 4}M"


def create_database(batches: Iterable[pa.Array], folder: Path, name: str) -> None:
    write_numbered(folder / "input.fasta", batches)
    mmseqs(folder, "createdb", "input.fasta", name, "--dbtype", 1, "--shuffle", 0, "-v", 1)
    (folder / "input.fasta").unlink()


# `linclust` is linear in time, and at high identity finds nearly all that `cluster` does.
_MOST_FOR_CLUSTER = 1_000_000
_HIGH_IDENTITY = 0.9
# Each step of `cluster` takes seconds to start, which only a larger set repays.
_MOST_IN_ONE_STEP = 5000
# MMseqs2 takes no longer sequence. Its beginning stands for it.
_MAX_LENGTH = 65_000


def cluster(batches: Iterable[pa.Array], count: int, identity: float, allocation: Allocation) -> Indices:
    """Return the row of each distinct sequence's representative. The sequences' order can change the answer."""
    representatives = np.arange(count)
    if count < 2:
        return representatives
    is_linear = identity >= _HIGH_IDENTITY or count > _MOST_FOR_CLUSTER
    program = (
        ("linclust", "--kmer-per-seq", 80)
        if is_linear
        else ("cluster", "--max-seqs", 1000, *(["--single-step-clustering", 1] if count <= _MOST_IN_ONE_STEP else []))
    )
    common = ("--threads", allocation.threads, "-v", 1)
    with scratch_folder(allocation) as folder:
        shortened = (pc.utf8_slice_codeunits(batch, 0, _MAX_LENGTH) for batch in batches)
        create_database(chain(shortened, [pa.array([DECOY])]), folder, "sequences")
        options = ("--min-seq-id", identity, "--alignment-mode", 3, *memory_limit(allocation), *common)
        mmseqs(folder, program[0], "sequences", "clusters", "work", *program[1:], *options)
        mmseqs(folder, "createtsv", "sequences", "sequences", "clusters", "table", *common)
        table = pyarrow.csv.read_csv(
            folder / "table",
            read_options=pyarrow.csv.ReadOptions(column_names=["representative", "member"]),
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
        )
    table = table.filter((pc.field("member") < count) & (pc.field("representative") < count))
    representatives[table["member"].to_numpy()] = table["representative"].to_numpy()
    return representatives
