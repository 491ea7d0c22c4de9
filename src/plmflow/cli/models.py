"""`plmflow models`."""

from argparse import Namespace

from plmflow.cli.tables import print_table
from plmflow.study import load_plan
from plmflow.use.listing import COLUMNS, every_checkpoint


def run(arguments: Namespace) -> None:
    rows = list(every_checkpoint(load_plan()))
    print_table(COLUMNS, ([row.get(column, "") for column in COLUMNS] for row in rows))
