"""`plmflow score`."""

import csv
import logging
import os
import sys
from argparse import Namespace
from itertools import islice
from pathlib import Path

from plmflow.benchmarks import mutants
from plmflow.benchmarks.folders import sheet_of
from plmflow.cli.flags import allocation_from
from plmflow.core.errors import InputError
from plmflow.core.tables import Row, Sheet, inert
from plmflow.models.architectures import ARCHITECTURES, Alphabet
from plmflow.models.files import locate, read_config
from plmflow.sources.reader import SourceReader
from plmflow.sources.records import normalise

log = logging.getLogger(__name__)

_SCORE = "score"


def run(arguments: Namespace) -> None:
    allocation = allocation_from(arguments)
    sequence = _wild_type(arguments.sequence)
    sheet = sheet_of(arguments.mutants, [mutants.COLUMN])
    listed = [mutants.Mutant.of(row, sequence) for row in sheet]
    if not listed:
        raise InputError(arguments.mutants, "it lists no mutant", "Add a row such as A14D under the header.")
    checkpoint = locate(arguments.model)
    config = read_config(checkpoint)
    for row, mutant in zip(sheet, listed, strict=True):
        _check_letters(row, mutant, sequence, ARCHITECTURES[config.architecture].alphabet)
    if len(sequence) + 2 > config.max_length:
        log.info("the model reads %d tokens at most, so each position is scored in such a window", config.max_length)

    # Only now, so that a slip in the table is reported at once.
    from plmflow.benchmarks.inference import load_for_inference
    from plmflow.benchmarks.marginals import MaskedMarginals
    from plmflow.training.device import with_any_gpu

    model = load_for_inference(checkpoint, with_any_gpu(allocation), arguments.precision)
    scores = MaskedMarginals(model).score(sequence, mutants.as_table(listed))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*map(inert, _own_columns(sheet)), _SCORE])
    writer.writerows([*map(inert, row.cells), f"{score:.6f}"] for row, score in zip(sheet, scores, strict=True))


def _wild_type(text: str) -> str:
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


def _check_letters(row: Row, mutant: mutants.Mutant, sequence: str, alphabet: Alphabet) -> None:
    for letter in (*mutant.residues, *(sequence[position - 1] for position in mutant.positions)):
        if letter not in alphabet.tokens:
            raise InputError(row.place, f"the model has no token for {letter}", "Remove the row.")


def _own_columns(sheet: Sheet) -> list[str]:
    """A column of measurements that is already called `score` is kept, under another name."""
    header = list(sheet.header)
    header[sheet.index_of(mutants.COLUMN) or 0] = mutants.COLUMN
    for index, name in enumerate(header):
        if name.casefold() == _SCORE:
            while name.casefold() in map(str.casefold, header):
                name = f"input_{name}"
            log.warning("the table has a column '%s' already; it is now '%s'", header[index], name)
            header[index] = name
    return header
