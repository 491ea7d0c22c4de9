"""`plmflow history`."""

from argparse import Namespace

from plmflow.cli.ledger import BuiltLedger
from plmflow.cli.tables import print_table
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.ledger.database import connect
from plmflow.ledger.history import Event, trace


def run(arguments: Namespace) -> None:
    releases = BuiltLedger().releases()
    with connect(Allocation.for_a_command()) as connection:
        events = list(trace(connection, releases, arguments.protein))
    if not events:
        raise InputError(
            repr(arguments.protein[:60]),
            "no release holds this identifier or sequence",
            "Give a whole identifier, accession or sequence; 'plmflow sql' can look for a part of one.",
        )
    print_table(Event._fields, events)
