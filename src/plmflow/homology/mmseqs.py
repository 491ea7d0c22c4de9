"""MMseqs2."""

import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from plmflow.core.allocation import Allocation
from plmflow.core.contracts import HITS
from plmflow.core.errors import PlmflowError
from plmflow.homology.searcher import MEAN_LENGTH, run_program
from plmflow.sources.writing import as_fasta

_COLUMNS = [
    "query",
    "target",
    "evalue",
    "nident",
    "alnlen",
    "qstart",
    "qend",
    "qlen",
    "tstart",
    "tend",
    "tlen",
]


@dataclass(frozen=True)
class Mmseqs:
    evalue: float
    db_size: int
    sensitivity: float

    def settings(self) -> dict[str, object]:
        return {"program": "mmseqs", **asdict(self)}

    def version(self) -> str:
        return _mmseqs("version").strip()

    def search(self, queries: pa.Array, targets: pa.Array, allocation: Allocation) -> Iterator[pa.RecordBatch]:
        if len(queries) == 0 or len(targets) == 0:
            return
        # MMseqs2 cannot be told a database size, but its E-values are proportional to the targets' residues.
        scale = self.db_size * MEAN_LENGTH / pc.sum(pc.binary_length(targets)).as_py()
        with tempfile.TemporaryDirectory(prefix="plmflow-mmseqs-", dir=allocation.scratch) as scratch:
            folder = Path(scratch)
            _create_database(queries, folder / "queries")
            _create_database(targets, folder / "targets")
            table = self._align(folder, len(targets), self.evalue / scale, allocation)
            if table.stat().st_size == 0:
                return
            for rows in pyarrow.csv.open_csv(
                table,
                read_options=pyarrow.csv.ReadOptions(column_names=_COLUMNS),
                parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
                convert_options=pyarrow.csv.ConvertOptions(column_types={"evalue": pa.float64()}),
            ):
                yield _as_hits(rows, scale, len(queries), len(targets))

    def _align(self, folder: Path, target_count: int, evalue: float, allocation: Allocation) -> Path:
        # These are the steps of `mmseqs search`, without the shell script that it would write into the folder.
        databases = (folder / "queries", folder / "targets")
        common = ("--threads", allocation.threads, "-v", 1)
        _mmseqs(
            *("prefilter", *databases, folder / "candidates", *common),
            *("-s", self.sensitivity, "--max-seqs", target_count),
            # Left to itself, it picks k by the size of the shard, and overlooks repeats, which can leak too.
            *("-k", 6, "--mask", 0, "--comp-bias-corr", 0),
            *("--split-memory-limit", f"{allocation.memory_mb * 3 // 4}M"),
        )
        # Without a backtrace, identity is estimated from the score.
        _mmseqs("align", *databases, folder / "candidates", folder / "alignments", *common, "-a", 1, "-e", evalue)
        table = folder / "hits.tsv"
        _mmseqs(
            "convertalis",
            *databases,
            folder / "alignments",
            table,
            *common,
            "--format-output",
            ",".join(_COLUMNS),
        )
        return table


def _mmseqs(*arguments: object) -> str:
    return run_program(["mmseqs", *arguments], package="mmseqs2")


def _create_database(sequences: pa.Array, path: Path) -> None:
    fasta = path.with_suffix(".fasta")
    with fasta.open("wb") as file:
        for start in range(0, len(sequences), 100_000):
            piece = sequences.slice(start, 100_000)
            file.write(as_fasta(pa.array(np.arange(start, start + len(piece))), piece))
    _mmseqs("createdb", fasta, path, "--dbtype", 1, "--shuffle", 0, "-v", 1)
    fasta.unlink()


def _as_hits(rows: pa.RecordBatch, scale: float, query_count: int, target_count: int) -> pa.RecordBatch:
    column = {name: rows[name].to_numpy() for name in _COLUMNS}
    if column["query"].max() >= query_count or column["target"].max() >= target_count:
        raise PlmflowError("mmseqs", "it reported a sequence that it was not given", "Try another version of it.")
    columns = [
        column["query"],
        column["target"],
        column["evalue"] * scale,
        column["nident"] / column["alnlen"],
        (column["qend"] - column["qstart"] + 1) / column["qlen"],
        (column["tend"] - column["tstart"] + 1) / column["tlen"],
    ]
    return pa.RecordBatch.from_arrays(columns, schema=HITS)
