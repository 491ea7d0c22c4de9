"""The one interface to every search program."""

import shutil
import subprocess
from collections.abc import Iterator, Sequence
from typing import Protocol

import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError

# UniProt's mean length, which turns a declared number of sequences into residues.
MEAN_LENGTH = 400


class Searcher(Protocol):
    """A program with its threshold and declared database size. No cap may hide a hit from it."""

    def settings(self) -> dict[str, object]:
        """Everything that decides which hits it finds. Stored hits are named by this."""

    def version(self) -> str: ...

    def search(self, queries: pa.Array, targets: pa.Array, allocation: Allocation) -> Iterator[pa.RecordBatch]:
        """The significant hits between two arrays of sequences, as `contracts.HITS`."""


def run_program(command: Sequence[object], package: str) -> str:
    """Run a program and give its output. `package` is its name in Debian and in bioconda."""
    program = str(command[0])
    if not shutil.which(program):
        raise PlmflowError(
            program,
            "this program is not on PATH",
            f"Run 'make install' and put .venv/bin on PATH, or install the package {package} (Debian or bioconda).",
        )
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if finished.returncode:
        last_lines = " / ".join((finished.stderr.strip() or finished.stdout.strip()).splitlines()[-4:])
        raise PlmflowError(
            program,
            f"it failed with status {finished.returncode} ({last_lines or 'no message'})",
            "Check the job's memory and the space in its tmpdir, then run the same command again.",
        )
    return finished.stdout
