"""The commands that read the ledger: `plmflow export`, `history` and `sql`."""

import logging
import sys
from argparse import Namespace
from collections.abc import Sequence
from itertools import chain

import duckdb

from plmflow.cli.tables import print_table
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError, suggest
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.filters import Filters
from plmflow.corpus.plan import CorpusPlan
from plmflow.corpus.selection import Selection
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import Layer, with_ancestors
from plmflow.ledger.plan import LedgerPlan
from plmflow.ledger.sets import RecordSet
from plmflow.ledger.views import Event, NamedLayer, create_views, trace
from plmflow.pipeline.freshness import Freshness
from plmflow.sources.writing import WRITERS
from plmflow.study import load_plan
from plmflow.training.plan import yearly_recipes

log = logging.getLogger(__name__)


class BuiltLedger:
    """The ledger's layers, found through the present config so that a command never answers from stale ones."""

    def __init__(self) -> None:
        self._plan = load_plan()
        self._is_done = Freshness(self._plan).is_done
        self.config = self._plan.study.config

    def history(self, name: str) -> list[Layer]:
        if name not in self._plan.of(LedgerPlan).layers:
            raise InputError(name, "there is no such year or dataset", suggest(name, self._plan.of(LedgerPlan).layers))
        if not self._is_done(layer := self._plan.of(LedgerPlan).layers[name]):
            section = "datasets" if name in self.config.datasets else "ledger"
            summary = self._plan.job_for(f"results/{section}/{name}/summary.json")
            # A summary can outlast its layer.
            target = layer.output if self._is_done(summary) else summary.output
            raise InputError(name, "it is not built from its present source", f"Run: snakemake {target}")
        return with_ancestors(self._plan.of(LedgerPlan).layers[name].folder())

    def selection(self, connection: Connection, name: str, records: RecordSet) -> Selection:
        """Return what leaves out of a set all that training would: the held-out proteins' relatives, and by filter."""
        planner, layer = self._plan.of(CorpusPlan), self._plan.of(LedgerPlan).layers[name]
        if not all(map(self._is_done, searches := planner.searches_behind(layer))):
            raise InputError(name, "it has not been searched for the validation set", "Run: snakemake decontamination")
        recipes = self._plan.of(yearly_recipes)
        data = recipes[name].data if name in recipes else self.config.data
        if (taxa := planner.taxa(data)) and not self._is_done(taxa):
            raise InputError(name, "the taxa of 'data' have not been looked up", f"Run: snakemake {taxa.output}")
        contaminated = list_contaminated(connection, [job.folder() for job in searches], self.config.decontamination)
        return Selection(
            connection, records, contaminated, Filters(data, taxa.folder() if taxa else None, name not in recipes)
        )

    def releases(self) -> list[NamedLayer]:
        years = [release.year for release in self._plan.study.releases]
        if not any(map(self._is_done, self._plan.of(LedgerPlan).layers.values())):
            raise InputError("the ledger", "no release is built yet", "Run: snakemake ledger")
        return self._built(years)

    def datasets(self) -> list[NamedLayer]:
        return self._built(list(self.config.datasets))

    def _built(self, names: Sequence[str]) -> list[NamedLayer]:
        jobs = [self._plan.of(LedgerPlan).layers[name] for name in names]
        built = [job for job in jobs if self._is_done(job)]
        if missing := [job.label for job in jobs if job not in built]:
            log.warning("%s not built, and so left out; run 'snakemake ledger'", ", ".join(missing))
        return [NamedLayer(job.label, job.download.source.release, Layer.open(job.folder())) for job in built]


def run_export(arguments: Namespace) -> None:
    if (arguments.set == "intersection") != bool(arguments.other):
        raise InputError("--with", "it goes with --set intersection, and that set needs it", "Give both or neither.")
    ledger = BuiltLedger()
    layers = ledger.history(arguments.year)
    other = ledger.history(arguments.other)[-1] if arguments.other else None
    with connect(Allocation.for_a_command()) as connection:
        records = RecordSet(arguments.set, layers, ledger.config.ledger, other)
        selection = ledger.selection(connection, arguments.year, records) if arguments.decontaminated else None
        for rows in selection.kept_records() if selection else records.records(connection):
            columns = rows.columns[:2] if arguments.format == "fasta" else rows.columns
            sys.stdout.buffer.write(WRITERS[arguments.format](*columns))


def run_history(arguments: Namespace) -> None:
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


def run_sql(arguments: Namespace) -> None:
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
