"""`plmflow exposure`."""

import logging
import sys
from argparse import Namespace
from dataclasses import replace

from plmflow.cli.flags import allocation_from
from plmflow.cli.ledger import BuiltLedger
from plmflow.cli.tables import print_table, write_rows
from plmflow.core.errors import InputError
from plmflow.exposure.config import BANDS, Criteria
from plmflow.exposure.queries import QuerySet, members_of
from plmflow.exposure.search import first_releases, search_layer
from plmflow.ledger.database import connect
from plmflow.sources.config import Columns
from plmflow.sources.labelled import read_table
from plmflow.sources.mistakes import warn_of_repeats_among
from plmflow.sources.reader import SourceReader
from plmflow.training.published import caveat_on

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    allocation, ledger = allocation_from(arguments), BuiltLedger()
    if not (releases := ledger.releases()):
        raise InputError("the ledger", "no release is built yet", "Run: snakemake ledger")
    # A pipe can be read only once, so it is never held as a table.
    table = read_table(arguments.fasta, arguments.sequence_column) if arguments.fasta.is_file() else None
    records = SourceReader([arguments.fasta], columns=Columns(sequence=arguments.sequence_column), numbers_rows=True)
    queries = QuerySet.of(
        [("", "", text) for text in table.sequences] if table else members_of(records), arguments.fasta
    )
    criteria = Criteria.of(ledger.config)
    coverage = ledger.config.exposure.coverage
    criteria = replace(criteria, search="cascade") if arguments.cascade else criteria
    hits = []
    for named in releases:
        log.info("%s: %s new sequences", named.name, f"{named.layer.sequences:,}")
        hits.append(search_layer(queries, named.layer, criteria, allocation))
    with connect(allocation) as connection:
        firsts = first_releases(connection, queries, hits, coverage)[queries.members["row"].to_numpy()]

    years = [*(named.name for named in releases), ""]
    names, cells = [f"first_{band}" for band in BANDS], [[years[first] for first in row] for row in firsts.tolist()]
    if table:
        write_rows(sys.stdout, table.with_columns(names, cells))
    else:
        warn_of_repeats_among(arguments.fasta, identifiers := queries.members["identifier"])
        print_table(["identifier", *names], ([a, *b] for a, b in zip(identifiers.to_pylist(), cells, strict=True)))
    caveat_on(ledger.config.model.start_from)
    for position, named in enumerate(releases):
        log.info(
            "by %s, of %s proteins, %s had been present exactly; %s had a relative at 90%%, %s at 50%%, %s at 30%%; "
            "and %s at any identity",
            f"{named.name} of this simulated ledger" if ledger.config.simulated else named.name,
            *(f"{count:,}" for count in (len(firsts), *(firsts <= position).sum(axis=0))),
        )
    log.info(
        "a relative has E <= %g in a database of %s sequences; its identity counts over %.0f%% of the protein or more",
        criteria.evalue,
        f"{criteria.db_size:,}",
        100 * coverage,
    )
