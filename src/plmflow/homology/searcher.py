"""What every search program offers, and how an outside one is run. A program sees only row numbers for names."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Indices
from plmflow.core.errors import PlmflowError
from plmflow.sources.writing import as_fasta

# This is UniProt's mean length, which turns a declared number of sequences into residues.
MEAN_LENGTH = 400


@dataclass(frozen=True)
class Pairs:
    """Pairs of sequences, as the row numbers of their queries and of their targets."""

    queries: Indices
    targets: Indices

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, which: NDArray[Any]) -> "Pairs":
        return Pairs(self.queries[which], self.targets[which])

    def swapped(self) -> "Pairs":
        return Pairs(self.targets, self.queries)

    def both_ways(self) -> "Pairs":
        return Pairs(np.append(self.queries, self.targets), np.append(self.targets, self.queries))

    def codes(self) -> Indices:
        """Return one number for each pair."""
        return self.queries << 32 | self.targets

    def by_query(self) -> Iterator[tuple[int, Indices]]:
        order = np.argsort(self.codes())
        queries, starts = np.unique(self.queries[order], return_index=True)
        return zip(queries.tolist(), np.split(self.targets[order], starts[1:]), strict=False)

    @classmethod
    def of(cls, hits: pa.Table | pa.RecordBatch) -> "Pairs":
        return cls(hits["query"].to_numpy(), hits["target"].to_numpy())


class Searcher(Protocol):
    """A program with its threshold and declared database size. No cap may hide a hit from it."""

    def version(self) -> str: ...

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Return the significant hits between two arrays of sequences, among `pairs` if those are given.

        Whether a pair is a hit must not depend on what else is searched with it.
        """


class StoredSearcher(Searcher, Protocol):
    """A searcher whose hits can be stored."""

    def settings(self) -> dict[str, object]:
        """Return everything that decides which hits it finds. They are stored under this."""


_PACKAGES = {"mmseqs": "mmseqs2", "blastp": "ncbi-blast+ (in bioconda, blast)"}
_PACKAGES["makeblastdb"] = _PACKAGES["blastp"]
_COLUMNS = ["query", "target", "evalue", "same", "columns", "q_from", "q_to", "q_length", "t_from", "t_to", "t_length"]


def require_program(program: str) -> None:
    if not shutil.which(program):
        raise PlmflowError(
            program,
            "this program is not on PATH",
            f"Run 'make install' and put .venv/bin on PATH, or install the package {_PACKAGES[program]}.",
        )


def run_program(command: Sequence[object], folder: Path | None = None, stdin: BinaryIO | None = None) -> str:
    """Run a program and return its output. Name files from `folder`, since these programs mishandle odd paths."""
    program = str(command[0])
    require_program(program)
    # Unless told not to, BLAST reports each run to NCBI.
    environment = os.environ | {"BLAST_USAGE_REPORT": "false"}
    finished = subprocess.run(
        list(map(str, command)),
        cwd=folder,
        stdin=stdin,
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if finished.returncode:
        last_lines = " / ".join((finished.stderr.strip() or finished.stdout.strip()).splitlines()[-4:])
        raise PlmflowError(
            program,
            f"it failed with status {finished.returncode} ({last_lines or 'no message'})",
            "Check the job's memory and the space in its tmpdir, then run the same command again.",
        )
    return finished.stdout


@contextmanager
def scratch_folder(allocation: Allocation) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="plmflow-search-", dir=allocation.scratch) as folder:
        yield Path(folder)


def write_numbered(path: Path, batches: Iterable[pa.Array]) -> None:
    """Write a FASTA file whose identifiers count from 0."""
    written = 0
    with path.open("wb") as file:
        for batch in batches:
            for start in range(0, len(batch), 100_000):
                piece = batch.slice(start, 100_000)
                file.write(as_fasta(pa.array(np.arange(written, written + len(piece))), piece))
                written += len(piece)


def read_hits(table: Path, query_count: int, target_count: int, evalue_scale: float = 1) -> Iterator[pa.RecordBatch]:
    """Read the tabular output that MMseqs2 and BLAST share, which has the columns `_COLUMNS`."""
    if table.stat().st_size == 0:
        return
    types = dict.fromkeys(_COLUMNS, pa.int64()) | {"evalue": pa.float64()}
    try:
        for rows in pyarrow.csv.open_csv(
            table,
            read_options=pyarrow.csv.ReadOptions(column_names=_COLUMNS),
            parse_options=pyarrow.csv.ParseOptions(delimiter="\t"),
            convert_options=pyarrow.csv.ConvertOptions(column_types=types),
        ):
            column = {name: rows[name].to_numpy() for name in _COLUMNS}
            if column["query"].max() >= query_count or column["target"].max() >= target_count:
                raise ValueError("a sequence that it was not given")
            # Where nothing aligns, as with a run of one letter, MMseqs2 reports whatever E-value its memory holds.
            column = {name: values[column["columns"] > 0] for name, values in column.items()}
            measures = [
                column["evalue"] * evalue_scale,
                column["same"] / column["columns"],
                (column["q_to"] - column["q_from"] + 1) / column["q_length"],
                (column["t_to"] - column["t_from"] + 1) / column["t_length"],
            ]
            yield pa.RecordBatch.from_arrays([column["query"], column["target"], *measures], schema=HITS)
    except ValueError as error:
        raise PlmflowError("a search program", f"it reported {error}", "Try another version of it.") from None
