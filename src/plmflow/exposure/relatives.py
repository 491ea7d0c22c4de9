"""Each test protein's relatives, counted by their closeness and their past.

Relatives with the same past are in the same sets in every year, so one small table, the tally, answers for any
release or method. The hits, which may be billions, are read only to make it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.messages import Progress
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.plan import BuildCorpus
from plmflow.exposure import DEFINITIONS_VERSION, STORE
from plmflow.exposure.config import BANDS, ExposureSections, counting_settings
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.search import UNRELATED, graded_hits
from plmflow.ledger.database import Connection, connect, fetch_table, literal, read_parquet
from plmflow.ledger.layer import Layer, partitions_of
from plmflow.methods.base import History, Term
from plmflow.methods.user_code import blaming_user_code
from plmflow.training.plan import Stable

_MANIFEST, _TABLE = "tally.json", "tally.parquet"


def tally_once(
    layers: Sequence[Layer],
    hits: Sequence[Path],
    leaks: Sequence[Path],
    config: ExposureSections,
    allocation: Allocation,
) -> Path:
    """Store the tally unless it exists. `hits` are the test set's in each layer, and `leaks` are decontamination's."""

    def fill(draft: Path) -> None:
        graded = graded_hits(hits, config.exposure.coverage)
        with connect(allocation) as connection:
            connection.execute("SET preserve_insertion_order = false")
            _trace_relatives(connection, graded, layers, config.ledger.identity == "record")
            contaminated = list_contaminated(connection, leaks, config.decontamination)
            connection.execute(
                f"""COPY (
                    SELECT query_hi, query_lo, past, is_listed IS NOT NULL AS contaminated, level,
                        count(*) AS relatives, max(identity) AS identity
                    FROM {graded} JOIN pasts USING (hi, lo)
                    LEFT JOIN (SELECT *, true AS is_listed FROM {contaminated}) USING (hi, lo)
                    GROUP BY ALL
                ) TO {literal(draft / _TABLE)} (FORMAT parquet, COMPRESSION zstd)"""
            )
        write_document(draft / _MANIFEST, "hits", {"releases": len(layers), "files": [_TABLE]})

    # The folders of hits name the layers, the queries and the searches.
    inputs = [list(map(str, folders)) for folders in (hits, leaks)]
    folder = STORE / "tallies" / fingerprint(inputs, counting_settings(config), DEFINITIONS_VERSION)
    build_once(folder, fill)
    return folder


def tally_file(folder: Path) -> Path:
    read_document(folder / _MANIFEST, "hits")
    return folder / _TABLE


def _trace_relatives(connection: Connection, hits: str, layers: Sequence[Layer], by_record: bool) -> None:
    """Make the table `pasts`. A past such as '0 1;2' lists the releases that held each of a sequence's records."""
    connection.execute(f"CREATE TABLE relatives AS SELECT DISTINCT hi, lo FROM {hits} ORDER BY hi")
    connection.execute("CREATE TABLE pasts (hi UBIGINT, lo UBIGINT, past VARCHAR)")
    key = "hi, lo, identifier" if by_record else "hi, lo"
    partitions = partitions_of(layers)
    progress = Progress("tracing relatives", len(partitions))
    for partition in partitions:
        sightings = " UNION ALL ".join(
            f"SELECT {key}, {position} AS position FROM {layer.rows('records', partition)}"
            for position, layer in enumerate(layers)
        )
        connection.execute(
            f"""INSERT INTO pasts SELECT hi, lo, array_to_string(list_sort(list_distinct(list(history))), ';') FROM (
                SELECT hi, lo, array_to_string(list_sort(list_distinct(list(position))), ' ') AS history
                FROM ({sightings}) SEMI JOIN (SELECT * FROM relatives WHERE {partition.condition}) USING (hi, lo)
                GROUP BY {key}) GROUP BY hi, lo"""
        )
        progress.update(partition.index + 1)


# A past says whether each release held a record, oldest first.
Presence = tuple[bool, ...]
# A pool says, for each kind of past, whether such relatives are in it.
Pool = NDArray[np.bool_]

_IS_MEMBER: dict[str, Callable[[Presence], bool]] = {
    "release": lambda held: held[-1],
    "added": lambda held: held[-1] and not any(held[-2:-1]),
    "forget": lambda held: not held[-1] and any(held[-2:-1]),
    "novel": lambda held: held[-1] and not any(held[:-1]),
    "union": any,
    "replay": any,
}


@dataclass(frozen=True)
class Draw:
    """A set of the ledger as of a release, which is given by its index."""

    position: int
    set_name: str
    has_weight: Callable[[Presence], bool] | None = None
    """Tells whether a record is ever drawn, for a term with record weights of its own."""

    def holds(self, positions: frozenset[int]) -> bool:
        """Tell whether the set holds a record that was in these releases."""
        held = tuple(position in positions for position in range(self.position + (self.set_name != "replay")))
        return _IS_MEMBER[self.set_name](held) and (not self.has_weight or self.has_weight(held))


@dataclass(frozen=True)
class Counts:
    """Counts of relatives, with a row for each of a test set's sequences."""

    relatives: Indices
    """The number of relatives, with a column for each band of identity."""
    nearest: NDArray[np.float64]
    """The highest identity, or NaN."""

    @property
    def levels(self) -> Indices:
        """The closest band that has a relative, or `UNRELATED`."""
        levels: Indices = UNRELATED - np.count_nonzero(self.relatives, axis=1)
        return levels


class Relatives:
    def __init__(self, connection: Connection, queries: QuerySet, folder: Path) -> None:
        """Read a tally. The connection must not be used for anything else."""
        self._connection = connection
        self._size = len(queries.sequences)
        tally = read_parquet([tally_file(folder)])
        kinds = fetch_table(connection, f"SELECT DISTINCT past, contaminated FROM {tally}")
        connection.register("kinds", kinds.append_column("kind", pa.array(np.arange(len(kinds)))))
        connection.register("queries", queries.digests())
        connection.execute(
            f"""CREATE TABLE tally AS SELECT row, kind, level, relatives, identity
            FROM {tally} JOIN kinds USING (past, contaminated) JOIN queries USING (query_hi, query_lo)"""
        )
        self._is_clean: Pool = ~np.array(kinds["contaminated"].to_pylist(), bool)
        self._kinds_with: dict[frozenset[int], list[int]] = {}
        for kind, past in enumerate(kinds["past"].to_pylist()):
            for history in past.split(";"):
                self._kinds_with.setdefault(frozenset(map(int, history.split())), []).append(kind)

    def of_release(self, position: int) -> dict[str, Pool]:
        """Count the pools that need no method. A sequence that was only renamed has not been removed."""
        release, ever = (self._held(Draw(position, name)) for name in ("release", "union"))
        return {"release": release, "ever": ever, "removed": ever & ~release, "drawable": release & self._is_clean}

    def drawable(self, draws: Iterable[Draw]) -> Pool:
        pool = np.zeros_like(self._is_clean)
        for draw in draws:
            pool |= self._held(draw)
        return pool & self._is_clean

    def count(self, pool: Pool) -> Counts:
        self._connection.register("pool", pa.table({"kind": np.flatnonzero(pool)}))
        found = fetch_table(
            self._connection,
            """SELECT row, level, sum(relatives)::BIGINT AS relatives, max(identity) AS identity
            FROM tally SEMI JOIN pool USING (kind) GROUP BY row, level""",
        )
        rows = found["row"].to_numpy()
        by_level = np.zeros((self._size, len(BANDS)), np.int64)
        nearest = np.full(self._size, np.nan)
        by_level[rows, found["level"].to_numpy()] = found["relatives"].to_numpy()
        np.fmax.at(nearest, rows, found["identity"].to_numpy())
        return Counts(by_level.cumsum(axis=1), nearest)

    def _held(self, draw: Draw) -> Pool:
        pool = np.zeros_like(self._is_clean)
        for positions, kinds in self._kinds_with.items():
            if draw.holds(positions):
                pool[kinds] = True
        return pool


def draws_behind(run: Stable, is_trained: bool) -> list[Draw]:
    """List a run's draws, oldest first. Unless `is_trained`, placeholders stand for what a search will choose."""
    draws: dict[tuple[str, int], Draw] = {}
    for job in _lineage(run):
        terms = (job.objective.resolved() if is_trained else job.objective.planned).terms()
        for index, corpus in job.corpora.items():
            assert isinstance(corpus, BuildCorpus)
            if _teaches(term := terms[index][1]):
                has_weight = partial(_has_weight, term) if term.record_weight else None
                draws[corpus.key, index] = Draw(len(corpus.layer.history) - 1, corpus.set_name, has_weight)
    return list(draws.values())


def _lineage(run: Stable) -> list[Stable]:
    return [*_lineage(run.parent), run] if run.parent else [run]


def _teaches(term: Term) -> bool:
    """Tell whether a term teaches its set. A subtracted loss unlearns, as does a method's own on the forget set."""
    return term.weight > 0 and not (term.loss and term.draws_from == "forget")


def _has_weight(term: Term, present: Presence) -> bool:
    assert term.record_weight
    with blaming_user_code():
        return bool(term.record_weight(History(present)) > 0)
