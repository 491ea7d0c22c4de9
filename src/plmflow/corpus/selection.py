"""Choosing and weighing a set's records by filters, by clusters and by a method's own weights.

It takes two passes, since a record's weight depends on how many of its cluster are kept in every range of digests.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from plmflow.core.checksums import trusting
from plmflow.core.documents import Document
from plmflow.core.iterables import map_in_order
from plmflow.core.messages import Progress
from plmflow.corpus.clusters import Clusters
from plmflow.corpus.config import FILTERS
from plmflow.corpus.filters import Filters, measured
from plmflow.corpus.record_weights import NeedsDetail
from plmflow.ledger.database import Connection, literal, read_parquet, stream
from plmflow.ledger.layer import Partition, partitions_of, sequences_of
from plmflow.ledger.sets import RecordSet

# A corpus has a part for each weight, so fractional weights become whole numbers with few significant bits.
_UNIT, _FINE_UNIT, _WEIGHT_BITS = 2**24, 2**32, 6
_ROWS_A_RANGE, _ROWS_A_GROUP = 1 << 21, 1 << 14


@dataclass
class Selection:
    connection: Connection
    records: RecordSet
    contaminated: str
    """The name of a table of digests."""
    filters: Filters
    clusters: Clusters | None = None
    weigh: Callable[..., float] | None = None
    """Gives a record's weight from whether each release held it, and from any details that it has asked for."""
    _details: list[str] = field(default_factory=list)
    _counts: Counter[str] = field(default_factory=Counter)
    _chosen: list[Path] = field(default_factory=list)
    """The scratch files of the kept records' weights. As a table, they would fill all of DuckDB's memory."""

    def choose(self) -> Document:
        """Make the first pass, and return how many records were kept, and how many each filter dropped."""
        progress = Progress("choosing records", len(partitions_of(self.records.layers)))
        ranges = self.records.members(None, with_ages=bool(self.weigh))
        # DuckDB does much of one range on one thread, so two go at once. A method's own code is not run on threads.
        at_once = 1 if self.weigh else min(2, _setting(self.connection, "threads"))
        for path, counted in map_in_order(lambda of: self._choose_in(*of), ranges, at_once):
            self._chosen.append(path)
            self._counts.update(counted)
            progress.update(len(self._chosen))
        counts, acting = self._counts, [name for name in FILTERS if name in self.filters.settings.filters()]
        return {
            "records": counts["records"],
            "kept": counts["kept"],
            "dropped": {name: counts[name] for name in (*acting, "decontamination")},
            "no_taxon": counts["no_taxon"],
            **({"unknown_taxon": counts["unknown_taxon"]} if self.filters.taxa_folder else {}),
            **({"clusters": self._balance()} if self.clusters else {}),
        }

    def weighted_sequences(self) -> Iterator[pa.RecordBatch]:
        """Make the second pass. Weights of very many sizes also come unrounded, as `exact`."""
        is_fine = bool(self.clusters or self._details)
        unit = _FINE_UNIT if is_fine else _UNIT if self.weigh else 1
        step = f"1::BIGINT << greatest(0, length(bin(exact)) - {_WEIGHT_BITS})" if unit > 1 else "1"
        for partition, _ in self.records.members(None):
            yield from stream(
                self.connection,
                f"""SELECT hi, lo, sequence, (exact + step // 2) // step * step AS weight {", exact" * is_fine}
                FROM (SELECT *, {step} AS step FROM (
                    SELECT hi, lo, sum(ceil(weight * {unit})::BIGINT)::BIGINT AS exact
                    FROM {self._read(self._chosen)} WHERE {partition.condition} GROUP BY hi, lo))
                JOIN {sequences_of(self.records.history, partition)} USING (hi, lo) ORDER BY hi, lo""",
            )

    def kept_records(self) -> Iterator[pa.RecordBatch]:
        """Yield what `RecordSet.records` does, without the records that are dropped."""
        for partition, members in self.records.members(None):
            yield from stream(
                self.connection,
                f"""SELECT identifier, sequence, multiplicity FROM {self._judged(partition, members)}
                JOIN {sequences_of(self.records.history, partition)} USING (hi, lo)
                WHERE verdict IS NULL ORDER BY hi, lo, identifier""",
            )

    def _choose_in(self, partition: Partition, members: str) -> tuple[Path, Counter[str]]:
        with self.connection.cursor() as cursor:
            weighed = self._weighed(cursor, partition, members)
            rows = f"SELECT hi, lo, hash(cluster) AS cluster, weight::DOUBLE AS weight FROM {weighed} WHERE weight > 0"
            order = "cluster" if self.clusters else "hi"
            return _set_down(cursor, f"chosen-{partition.index}", rows, order), self._count(cursor)

    def _judged(self, partition: Partition, members: str) -> str:
        """Return SQL for each member with its details, and with a `verdict` that names whatever drops it."""
        level = self.clusters.level if self.clusters else None
        joins = f"LEFT JOIN (SELECT *, 'decontamination' AS leak FROM {self.contaminated}) USING (hi, lo)"
        if self.filters.needs_sequences or "length" in self._details:
            joins += f" JOIN {measured(sequences_of(self.records.history, partition))} USING (hi, lo)"
        # UniRef leaves the shortest peptides out of its clusters, so each is one by itself.
        cluster = "CASE WHEN cluster IS NULL THEN lo ELSE hash(cluster) END"
        if self.clusters and not level:
            joins += f" JOIN {self.clusters.rows(partition)} USING (hi, lo)"
            cluster = "representative::UBIGINT"
        rows = f"""SELECT * EXCLUDE (cluster), {cluster} AS cluster, coalesce({self.filters.verdict()}, leak) AS verdict
            FROM {self.records.described(partition, members, level)} {joins}"""
        if self.records.settings.identity == "record":
            return f"({rows})"
        # A sequence is kept if any of its records is.
        first = "row_number() OVER (PARTITION BY hi, lo ORDER BY verdict NULLS FIRST, record) = 1"
        return f"(SELECT * FROM ({rows}) QUALIFY {first})"

    def _weighed(self, cursor: Connection, partition: Partition, members: str) -> str:
        """Make the table `judged`, and return SQL for the kept records with their `weight`."""
        while True:
            kind = ["ages", *self._details] if self.weigh else []
            columns = ", ".join(dict.fromkeys(["hi", "lo", "cluster", "verdict", "multiplicity", "taxon", *kind]))
            judged = self._judged(partition, members)
            cursor.execute(f"CREATE OR REPLACE TEMP TABLE judged AS SELECT {columns} FROM {judged}")
            kept = "(SELECT * FROM judged WHERE verdict IS NULL)"
            if not self.weigh:
                return f"(SELECT *, {self.records.weight} AS weight FROM {kept})"
            kinds = cursor.sql(f"SELECT DISTINCT {', '.join(kind)} FROM {kept}").to_arrow_table()
            try:
                cursor.register("weights", kinds.append_column("weight", self._weights_of(kinds)))
            except NeedsDetail as needed:
                self._details.append(str(needed))
                continue
            alike = " AND ".join(f"kept.{name} IS NOT DISTINCT FROM weights.{name}" for name in kind)
            return f"(SELECT hi, lo, cluster, weight FROM {kept} AS kept JOIN weights ON {alike})"

    def _weights_of(self, kinds: pa.Table) -> pa.Array:
        assert self.weigh
        oldest_first = [str(age) for age in reversed(range(len(self.records.history)))]
        pasts = {
            ages: tuple(age in ages.split() for age in oldest_first) for ages in kinds["ages"].unique().to_pylist()
        }
        rows = (row for batch in kinds.to_batches(65_536) for row in batch.to_pylist())
        return pa.array([self.weigh(pasts[row.pop("ages")], **row) for row in rows], pa.float64())

    def _count(self, cursor: Connection) -> Counter[str]:
        counts: Counter[str] = Counter()
        is_unknown = f"taxon NOT IN (SELECT taxon FROM {self.filters.taxa})" if self.filters.taxa_folder else "false"
        for verdict, records, unlabelled, unknown in cursor.execute(
            f"""SELECT verdict, count(*), count(*) - count(taxon), count(*) FILTER ({is_unknown})
            FROM judged GROUP BY verdict"""
        ).fetchall():
            counts.update({verdict or "kept": records}, records=records, no_taxon=unlabelled, unknown_taxon=unknown)
        return counts

    def _balance(self) -> int:
        """Divide each weight by the size of its cluster, and return the number of clusters."""
        ranges, count, balanced = -(-self._counts["kept"] // _ROWS_A_RANGE), 0, []
        for index in range(ranges):
            low, high = (2**64 * end // ranges for end in (index, index + 1))
            within = f"{self._read(self._chosen)} WHERE cluster BETWEEN {low}::UBIGINT AND {high - 1}::UBIGINT"
            self.connection.execute(f"CREATE OR REPLACE TEMP TABLE members AS SELECT * FROM {within}")
            sizes = "SELECT cluster, count(*) AS size FROM members GROUP BY cluster"
            count += self.connection.execute(f"CREATE OR REPLACE TEMP TABLE sizes AS {sizes}").fetchall()[0][0]
            rows = "SELECT hi, lo, weight / size AS weight FROM members JOIN sizes USING (cluster)"
            balanced.append(_set_down(self.connection, f"balanced-{index}", rows, "hi"))
        self.connection.execute("DROP TABLE IF EXISTS members; DROP TABLE IF EXISTS sizes")
        self._chosen = balanced or self._chosen
        return count

    def _read(self, files: list[Path]) -> str:
        with trusting():
            return read_parquet(files)


def _set_down(connection: Connection, name: str, rows: str, order: str) -> Path:
    """Write a scratch file that is sorted, so that a range of it is read without the rest."""
    path = Path(_setting(connection, "temp_directory"), name)
    options = f"FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE {_ROWS_A_GROUP}, DICTIONARY_SIZE_LIMIT 0"
    connection.execute(f"COPY ({rows} ORDER BY {order}) TO {literal(path)} ({options})")
    return path


def _setting(connection: Connection, name: str) -> Any:
    return connection.execute("SELECT current_setting(?)", [name]).fetchall()[0][0]
