"""`plmflow annotate`."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from plmflow.cli.flags import allocation_from
from plmflow.cli.tables import print_table, write_rows
from plmflow.core.atomic import replacing
from plmflow.core.checksums import Damaged
from plmflow.core.errors import InputError
from plmflow.core.messages import Progress
from plmflow.leakage.domains.annotator import Annotator, Reading
from plmflow.leakage.domains.labels import MAX_LENGTH
from plmflow.leakage.domains.transitions import Family
from plmflow.sources.reader import SourceReader
from plmflow.training.device import claim_device, with_any_gpu

log = logging.getLogger(__name__)

_CALLS = ["identifier", "family", "name", "clan", "start", "stop", "score", "length_ratio", "status"]
_PROBABILITIES = ["identifier", "family", "position", "residue", "probability"]


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    device = claim_device(with_any_gpu(allocation_from(arguments)))
    try:
        annotator = Annotator(arguments.head, device)
    except Damaged as error:
        raise InputError(*error.args) from None
    wanted = {_family_number(text, annotator.families) for text in arguments.family}
    annotated = _annotate(annotator, arguments.fasta)
    # A file that cannot be read should leave no header behind.
    first = next(annotated)
    with ExitStack() as stack:
        table = None
        if arguments.probabilities:
            draft = stack.enter_context(replacing(arguments.probabilities))
            table = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
            write_rows(table, [_PROBABILITIES])

        def rows() -> Iterator[list[object]]:
            for identifier, sequence, reading in chain([first], annotated):
                if table:
                    write_rows(
                        table, ([identifier, *row] for row in _probabilities(annotator, sequence, reading, wanted))
                    )
                yield from ([identifier, *row] for row in _calls(reading, annotator.families))

        print_table(_CALLS, rows())


def _check_flags(arguments: Namespace) -> None:
    table: Path | None = arguments.probabilities
    if arguments.family and not table:
        raise InputError("--family", "it only adds to the per-residue table", "Give --probabilities TSV too.")
    if table and table.exists() and (not table.is_file() or table.resolve() == arguments.fasta.resolve()):
        raise InputError(table, "it is the input, or is not a plain file", "Name a new file for --probabilities.")


def _family_number(text: str, families: Sequence[Family]) -> int:
    for number, family in enumerate(families):
        if text.partition(".")[0].upper() == family.accession.upper() or text == family.name:
            return number
    raise InputError("--family", f"the head has no family '{text}'", f"Give one such as {families[0].accession}.")


def _annotate(annotator: Annotator, path: Path) -> Iterator[tuple[str, str, Reading]]:
    proteins, calls, progress = 0, 0, Progress("annotating", None)
    for batch in SourceReader([path]):
        identifiers = batch["identifier"].to_pylist()
        sequences = batch["sequence"].to_pylist()
        for identifier, sequence in zip(identifiers, sequences, strict=True):
            if len(sequence) > MAX_LENGTH:
                raise InputError(path, f"{identifier[:80]!r} has over {MAX_LENGTH:,} residues", "Cut or remove it.")
        for identifier, sequence, reading in zip(identifiers, sequences, annotator.read(sequences), strict=True):
            yield identifier, sequence, reading
            proteins, calls = proteins + 1, calls + len(reading.calls)
            progress.update(proteins, f"{proteins:,} proteins")
    log.info("%s calls in %s proteins", f"{calls:,}", f"{proteins:,}")


def _calls(reading: Reading, families: Sequence[Family]) -> Iterator[list[object]]:
    for call in reading.calls:
        family = families[call.domain.family]
        start = call.domain.start
        stop = call.domain.stop
        measures = [f"{call.score:.1f}", f"{call.length_ratio:.2f}", call.status]
        yield [family.accession, family.name, family.clan, start, stop, *measures]


def _probabilities(annotator: Annotator, sequence: str, reading: Reading, wanted: set[int]) -> Iterator[list[object]]:
    families = sorted(wanted | {call.domain.family for call in reading.calls})
    names = ["none", *(annotator.families[family].accession for family in families)]
    for name, values in zip(names, annotator.probabilities(reading, families).tolist(), strict=True):
        for position, (residue, value) in enumerate(zip(sequence, values, strict=True), start=1):
            yield [name, position, residue, f"{value:.4g}"]
