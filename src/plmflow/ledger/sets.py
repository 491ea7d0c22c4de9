"""The sets of a release, such as `added` and `forget`, and the counts that describe them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from plmflow.core.messages import Progress
from plmflow.core.values import SetName
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import Connection, stream
from plmflow.ledger.layer import Layer, Partition, partitions_of, sequences_of

# Each set is a condition on the columns of `presence`, where an age counts releases back from the newest.
CONDITIONS = {
    "release": "last_age = 0",
    "added": "last_age = 0 AND NOT in_previous",
    "forget": "last_age = 1",
    "novel": "first_age = 0",
    "union": "true",
}

_MULTIPLICITIES = {
    "count": "count(*)",
    "streak": "len(list_filter(list_sort(list(age)), lambda seen, rank: seen - rank + 1 = min(age)))",
}


# This gives a record's weight from whether each release held it, oldest first.
Weigh = Callable[[tuple[bool, ...]], float]

MAX_WEIGHT = 1_000_000
# A corpus has a part for each weight, so weights of a user's own become whole numbers with few significant bits.
_WEIGHT_UNIT, _WEIGHT_BITS = 2**24, 6


def presence(layers: Sequence[Layer], settings: LedgerConfig, partition: Partition, with_ages: bool = False) -> str:
    """Return SQL for every record so far, with when it was present and its multiplicity as of the last layer."""
    by_record = settings.identity == "record"
    columns = "identifier" if by_record else "min(identifier) AS identifier"
    sightings = " UNION ALL ".join(
        f"SELECT hi, lo, {columns}, {age} AS age FROM {layer.rows('records', partition)}"
        + ("" if by_record else " GROUP BY hi, lo")
        for age, layer in enumerate(reversed(layers))
    )
    return f"""(
        SELECT hi, lo, {"identifier" if by_record else "arg_min(identifier, age) AS identifier"},
            min(age) AS last_age, max(age) AS first_age, bool_or(age = 1) AS in_previous,
            {_MULTIPLICITIES[settings.multiplicity]} AS multiplicity
            {", array_to_string(list_sort(list(age)), ' ') AS ages" if with_ages else ""}
        FROM ({sightings}) GROUP BY {_key(settings)})"""


def _key(settings: LedgerConfig) -> str:
    return "hi, lo, identifier" if settings.identity == "record" else "hi, lo"


@dataclass(frozen=True)
class RecordSet:
    """A set as of the last of `layers`. An intersection also needs `other`, which may be any layer."""

    name: SetName
    layers: Sequence[Layer]
    settings: LedgerConfig
    other: Layer | None = None

    def records(self, connection: Connection, without: str | None = None) -> Iterator[pa.RecordBatch]:
        """Yield identifiers, sequences and multiplicities in digest order. `without` names a table of digests."""
        for partition, members in self._members(without):
            yield from stream(
                connection,
                f"""SELECT identifier, sequence, multiplicity
                FROM {members} JOIN {sequences_of(self._history, partition)} USING (hi, lo)
                ORDER BY hi, lo, identifier""",
            )

    def sample(self, connection: Connection, size: int, key: int) -> list[str]:
        """Sample the records' sequences. Digests are a shuffle already, so only the ranges nearest the key are read."""
        found: list[str] = []
        for partition, members in sorted(
            self._members(None), key=lambda pair: pair[0].index ^ (key * pair[0].count >> 64)
        ):
            if len(found) < size:
                chosen = f"(FROM {members} ORDER BY xor(hi, {key}::UBIGINT), lo, identifier LIMIT {size - len(found)})"
                joined = f"{chosen} JOIN {sequences_of(self._history, partition)} USING (hi, lo)"
                found += [
                    text for (text,) in connection.execute(f"SELECT sequence FROM {joined} ORDER BY hi, lo").fetchall()
                ]
        return found

    def weighted_sequences(
        self, connection: Connection, without: str | None = None, weigh: Weigh | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield each sequence once, in digest order, with the summed weight of its records."""
        weight = "multiplicity" if self.name == "replay" else "1"
        for partition, members in self._members(without, with_ages=bool(weigh)):
            summed = f"(SELECT hi, lo, sum({weight})::BIGINT AS weight FROM {members} GROUP BY hi, lo)"
            yield from stream(
                connection,
                f"""SELECT hi, lo, sequence, weight
                FROM {self._weighed(connection, members, weigh) if weigh else summed}
                JOIN {sequences_of(self._history, partition)} USING (hi, lo)
                ORDER BY hi, lo""",
            )

    def _weighed(self, connection: Connection, members: str, weigh: Weigh) -> str:
        """Weigh the records, calling `weigh` once for each history that occurs and not for each record."""
        connection.execute(f"CREATE OR REPLACE TEMP TABLE members AS SELECT hi, lo, ages FROM {members}")
        histories = [ages for (ages,) in connection.execute("SELECT DISTINCT ages FROM members").fetchall()]
        oldest_first = [str(age) for age in reversed(range(len(self._history)))]
        units = [
            math.ceil(_WEIGHT_UNIT * weigh(tuple(age in ages.split() for age in oldest_first))) for ages in histories
        ]
        connection.register(
            "weights", pa.table({"ages": pa.array(histories, pa.string()), "units": pa.array(units, pa.int64())})
        )
        return f"""(SELECT hi, lo, (units + step // 2) // step * step AS weight FROM (
            SELECT *, 1::BIGINT << greatest(0, length(bin(units)) - {_WEIGHT_BITS}) AS step FROM (
                SELECT hi, lo, sum(units)::BIGINT AS units FROM members JOIN weights USING (ages)
                WHERE units > 0 GROUP BY hi, lo)))"""

    @property
    def _history(self) -> Sequence[Layer]:
        return self.layers[:-1] if self.name == "replay" else self.layers

    def _members(self, without: str | None, with_ages: bool = False) -> Iterator[tuple[Partition, str]]:
        condition = CONDITIONS[{"replay": "union", "intersection": "release"}.get(self.name, self.name)]
        for partition in partitions_of(self._history) if self._history else []:
            joins = f"ANTI JOIN {without} USING (hi, lo)" if without else ""
            if self.name == "intersection":
                assert self.other, "an intersection needs another layer"
                joins += f" SEMI JOIN {self.other.rows('records', partition)} USING ({_key(self.settings)})"
            everything = presence(self._history, self.settings, partition, with_ages)
            yield partition, f"(SELECT * FROM {everything} {joins} WHERE {condition})"


# Losing more than this of the release before points to a change of policy, not to curation.
MASS_REMOVAL = 0.25


def summarise(connection: Connection, layers: Sequence[Layer], settings: LedgerConfig) -> dict[str, Any]:
    """Count the last layer's sets, before decontamination."""
    conditions = CONDITIONS | {"renamed": f"{CONDITIONS['forget']} AND sequence_remains"}
    counters = ", ".join(f"count(*) FILTER ({condition})" for condition in conditions.values())
    sizes: Counter[str] = Counter()
    multiplicities: Counter[int] = Counter()
    partitions = partitions_of(layers)
    progress = Progress("counting", len(partitions))
    for partition in partitions:
        remaining = f"(SELECT DISTINCT hi, lo, true AS sequence_remains FROM {layers[-1].rows('records', partition)})"
        rows = connection.execute(
            f"""SELECT multiplicity, {counters}
            FROM {presence(layers, settings, partition)} LEFT JOIN {remaining} USING (hi, lo)
            GROUP BY multiplicity"""
        ).fetchall()
        for multiplicity, *counts in rows:
            by_set = dict(zip(conditions, counts, strict=True))
            sizes.update(by_set)
            multiplicities[multiplicity] += by_set["union"]
        progress.update(partition.index + 1)
    previous = sizes["release"] - sizes["added"] + sizes["forget"]
    lost_fraction = sizes["forget"] / previous if previous else 0.0
    return {
        "records": sizes["release"],
        "duplicates": layers[-1].read - sizes["release"],
        **{name: sizes[name] for name in ("added", "forget", "novel", "renamed", "union")},
        "multiplicity": {str(value): multiplicities[value] for value in sorted(multiplicities)},
        "rejected": layers[-1].rejected,
        "lost_fraction": lost_fraction,
        "mass_removal": lost_fraction > MASS_REMOVAL,
    }
