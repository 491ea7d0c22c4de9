"""Tables with a header, on standard output."""

import csv
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TextIO

from tabulate import tabulate

from plmflow.core.errors import PlmflowError
from plmflow.core.tables import inert

if TYPE_CHECKING:
    from plmflow.ops.checks import Finding


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_rows(sys.stdout, chain([header], rows))


def write_rows(file: TextIO, rows: Iterable[Sequence[object]], delimiter: str = "\t") -> None:
    """Write the rows as a table, in which no cell is one that a spreadsheet would run."""
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerows([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def print_findings(findings: Iterable["Finding"], place: str) -> None:
    """Print each finding as soon as it is known. If any of them is a failure, the command fails."""
    failures = 0
    for finding in findings:
        print(finding, flush=True)
        failures += finding.verdict == "FAIL"
    if failures:
        raise PlmflowError(place, f"{failures} of the checks failed", "Each has its remedy above.")


def print_aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table for people to read, with the first column aligned to the left and the others to the right."""
    alignment = ["left", *["right"] * (len(header) - 1)]
    print(
        tabulate([header, *rows], tablefmt="plain", colalign=alignment, disable_numparse=True, preserve_whitespace=True)
    )
