"""The table that `plmflow score` adds its column to: the user's own, or that of all single substitutions."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from plmflow.benchmarks.mutants import COLUMN, Mutant, Unscorable
from plmflow.core.errors import InputError
from plmflow.core.tables import NoHeader, Sheet
from plmflow.models.architectures import AMINO_ACIDS, Alphabet
from plmflow.sources.folders import table_text
from plmflow.sources.reader import SourceReader
from plmflow.sources.records import normalise

log = logging.getLogger(__name__)

SCORE = "score"

_OTHER_NAMES = (
    *("mutants", "mutation", "mutations", "variant", "variants", "substitution", "substitutions", "aa_substitutions"),
    *("hgvs_pro", "hgvs_p", "hgvsp", "hgvs", "aa_change", "protein_change"),
)


@dataclass(frozen=True)
class Variants:
    header: list[str]
    rows: list[list[str]]
    mutants: list[Mutant | None]
    """Each row's mutant, or None if it cannot be scored."""


def wild_type(text: str) -> str:
    if os.path.isfile(text):  # noqa: PTH113 (Path's version raises on a name as long as a protein)
        sequences = (sequence for batch in SourceReader([Path(text)]) for sequence in batch["sequence"].to_pylist())
        first, *others = islice(sequences, 2)
        if others:
            raise InputError(text, "it holds several proteins", "Give the wild type alone.")
        return str(first)
    try:
        return normalise(text.partition("\n")[2] if text.startswith(">") else text)
    except ValueError as error:
        raise InputError("--sequence", f"it is no file, and as a protein it {error}", "Correct it.") from None


def all_singles(sequence: str, offset: int, alphabet: Alphabet) -> Variants:
    sites = [(position, old) for position, old in enumerate(sequence, start=1) if old in alphabet.tokens]
    if left_out := len(sequence) - len(sites):
        log.warning("%d positions are left out, since the model has no token for their residue", left_out)
    singles = [(old, position, new) for position, old in sites for new in AMINO_ACIDS if new != old]
    rows = [[f"{old}{position + offset}{new}"] for old, position, new in singles]
    return Variants([COLUMN], rows, [Mutant([position], new) for _, position, new in singles])


def read_variants(
    path: Path, column: str | None, sequence: str, offset: int, alphabet: Alphabet, skips_unscorable: bool
) -> Variants:
    sheet, name = _sheet(path, column)
    rows: list[list[str]] = []
    mutants: list[Mutant | None] = []
    for row in sheet:
        rows.append(row.cells)
        try:
            mutants.append(Mutant.parse(row.text(name), row.place, sequence, offset, alphabet))
        except Unscorable:
            if not skips_unscorable:
                raise
            mutants.append(None)
    if not rows:
        raise InputError(path, "it lists no mutant", "Add a row such as A14D under the header.")
    if skipped := mutants.count(None):
        log.warning("%d of %d rows are not plain substitutions, and have an empty score", skipped, len(rows))
    return Variants(_own_columns(sheet), rows, mutants)


def _sheet(path: Path, column: str | None) -> tuple[Sheet, str]:
    """Find the header by the column of mutants. Its own name comes first, and then the usual other ones."""
    text, found = table_text(path), {}
    for name in [column] if column else [COLUMN, *_OTHER_NAMES]:
        with suppress(NoHeader):
            found[name] = Sheet(text, path, [name])
    if not found:
        cause = f"its header has no column '{column or COLUMN}'" + ("" if column else ", 'variant' or 'hgvs_pro'")
        raise InputError(path, cause, "Start it with a header line, or name your column with --column.")
    # A title above the header may be one of those words too.
    last = max(found.values(), key=lambda sheet: sheet.header_line)
    names = [name for name in found if last.index_of(name) is not None]
    if COLUMN not in names and len(names) > 1:
        raise InputError(
            path, f"it is not clear which of {', '.join(names)} holds the mutants", "Name it with --column."
        )
    return found[names[0]], names[0]


def _own_columns(sheet: Sheet) -> list[str]:
    """Name the user's columns. One that is already called `score` is kept under another name."""
    header = list(sheet.header)
    if (index := sheet.index_of(COLUMN)) is not None:
        header[index] = COLUMN
    for index, name in enumerate(header):
        if name.casefold() == SCORE:
            while name.casefold() in map(str.casefold, header):
                name = f"input_{name}"
            log.warning("the table has a column '%s' already; it is now '%s'", header[index], name)
            header[index] = name
    return header
