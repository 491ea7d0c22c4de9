"""`plmflow exposure`."""

import logging
from argparse import Namespace
from dataclasses import replace

from plmflow.cli.flags import allocation_from
from plmflow.cli.ledger import BuiltLedger
from plmflow.cli.tables import print_table
from plmflow.core.errors import InputError
from plmflow.exposure.config import BANDS, Criteria
from plmflow.exposure.queries import QuerySet, members_of
from plmflow.exposure.search import first_releases, search_layer
from plmflow.ledger.database import connect
from plmflow.sources.reader import SourceReader

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    allocation, ledger = allocation_from(arguments), BuiltLedger()
    if not (releases := ledger.releases()):
        raise InputError("the ledger", "no release is built yet", "Run: snakemake ledger")
    queries = QuerySet.of(members_of(SourceReader([arguments.fasta])), arguments.fasta)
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
    identifiers = queries.members["identifier"].to_pylist()
    rows = ([name, *(years[first] for first in row)] for name, row in zip(identifiers, firsts.tolist(), strict=True))
    print_table(["identifier", *(f"first_{band}" for band in BANDS)], rows)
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
