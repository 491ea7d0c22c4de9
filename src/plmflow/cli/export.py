"""`plmflow export`."""

import sys
from argparse import Namespace

from plmflow.cli.ledger import BuiltLedger
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.corpus.decontamination import list_contaminated
from plmflow.ledger.database import connect
from plmflow.ledger.sets import RecordSet
from plmflow.sources.writing import WRITERS


def run(arguments: Namespace) -> None:
    if (arguments.set == "intersection") != bool(arguments.other):
        raise InputError("--with", "it goes with --set intersection, and that set needs it", "Give both or neither.")
    ledger = BuiltLedger()
    layers = ledger.history(arguments.year)
    other = ledger.history(arguments.other)[-1] if arguments.other else None
    with connect(Allocation.for_a_command()) as connection:
        without = None
        if arguments.decontaminated:
            without = list_contaminated(connection, ledger.hits(arguments.year), ledger.config.decontamination)
        for rows in RecordSet(arguments.set, layers, ledger.config.ledger, other).records(connection, without):
            columns = rows.columns[:2] if arguments.format == "fasta" else rows.columns
            sys.stdout.buffer.write(WRITERS[arguments.format](*columns))
