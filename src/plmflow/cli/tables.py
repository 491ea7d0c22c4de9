"""Tables with a header, on standard output."""

import csv
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TextIO

from plmflow.core.errors import PlmflowError
from plmflow.core.spreadsheet import inert

if TYPE_CHECKING:
    from plmflow.oversight.checks import Finding


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_rows(sys.stdout, chain([header], rows))


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """As TSV, in which no cell is one that a spreadsheet would run."""
    writer = csv.writer(file, delimiter="\t", lineterminator="\n")
    writer.writerows([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def print_findings(findings: Iterable["Finding"], place: str) -> None:
    """Each as soon as it is known. If any is a failure, so is the command."""
    failures = 0
    for finding in findings:
        print(finding, flush=True)
        failures += finding.verdict == "FAIL"
    if failures:
        raise PlmflowError(place, f"{failures} of the checks failed", "Each has its remedy above.")


def print_aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """For people to read."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *cells in (header, *rows):
        print(
            name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)), sep="  "
        )
