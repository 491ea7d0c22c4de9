"""`plmflow models`."""

from argparse import Namespace

from plmflow.cli.tables import print_table
from plmflow.study import load_plan
from plmflow.use.listing import columns_of, every_checkpoint


def run(arguments: Namespace) -> None:
    plan = load_plan()
    rows, columns = list(every_checkpoint(plan)), columns_of(plan)
    print_table(columns, ([row.get(column, "") for column in columns] for row in rows))
