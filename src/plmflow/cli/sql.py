"""`plmflow sql`."""

from argparse import Namespace
from itertools import chain

import duckdb

from plmflow.cli.ledger import BuiltLedger
from plmflow.cli.tables import print_table
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.ledger.database import connect
from plmflow.ledger.views import create_views


def run(arguments: Namespace) -> None:
    ledger = BuiltLedger()
    with connect(Allocation.for_a_command()) as connection:
        create_views(connection, ledger.releases(), ledger.datasets(), ledger.config.ledger, arguments.query)
        try:
            # Any other statement, such as COPY, could write over the ledger.
            kinds = [statement.type for statement in connection.extract_statements(arguments.query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise InputError("the query", "it is not one SELECT statement", "The ledger can only be read.")
            cursor = connection.execute(arguments.query)
            header = [column[0] for column in cursor.description]
            print_table(header, chain.from_iterable(iter(lambda: cursor.fetchmany(10_000), [])))
        except (duckdb.OutOfMemoryException, duckdb.InterruptException):
            raise
        except duckdb.Error as error:
            raise InputError(
                "the query",
                " ".join(str(error).partition("\n\n")[0].split()).rstrip(".!"),
                "List the views with 'SHOW TABLES', and a view's columns with 'DESCRIBE records'.",
            ) from None
