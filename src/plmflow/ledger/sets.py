"""The sets of a release, such as `added` and `forget`, and the counts that describe them."""

from collections import Counter
from collections.abc import Iterator, Sequence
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
        for partition, members in self.members(without):
            yield from stream(
                connection,
                f"""SELECT identifier, sequence, multiplicity
                FROM {members} JOIN {sequences_of(self.history, partition)} USING (hi, lo)
                ORDER BY hi, lo, identifier""",
            )

    def sample(self, connection: Connection, size: int, key: int) -> list[str]:
        """Sample the records' sequences. Digests are a shuffle already, so only the ranges nearest the key are read."""
        found: list[str] = []
        for partition, members in sorted(
            self.members(None), key=lambda pair: pair[0].index ^ (key * pair[0].count >> 64)
        ):
            if len(found) < size:
                chosen = f"(FROM {members} ORDER BY xor(hi, {key}::UBIGINT), lo, identifier LIMIT {size - len(found)})"
                joined = f"{chosen} JOIN {sequences_of(self.history, partition)} USING (hi, lo)"
                found += [
                    text for (text,) in connection.execute(f"SELECT sequence FROM {joined} ORDER BY hi, lo").fetchall()
                ]
        return found

    def weighted_sequences(self, connection: Connection, without: str | None = None) -> Iterator[pa.RecordBatch]:
        """Yield each sequence once, in digest order, with the summed weight of its records."""
        for partition, members in self.members(without):
            yield from stream(
                connection,
                f"""SELECT hi, lo, sequence, weight
                FROM (SELECT hi, lo, sum({self.weight})::BIGINT AS weight FROM {members} GROUP BY hi, lo)
                JOIN {sequences_of(self.history, partition)} USING (hi, lo)
                ORDER BY hi, lo""",
            )

    @property
    def weight(self) -> str:
        """SQL for a member's own weight."""
        return "multiplicity" if self.name == "replay" else "1"

    def described(self, partition: Partition, members: str, level: str | None = None) -> str:
        """Return SQL that adds each member's `taxon`, `members` and `cluster`, from the last release that held it.

        Where the ledger goes by sequence, a member has a row for each record that it had there.
        """
        newest_first = list(enumerate(reversed(self.history)))
        possible = {"union": newest_first, "replay": newest_first, "forget": newest_first[1:2]}.get(self.name)
        sightings = " UNION ALL ".join(
            f"""SELECT hi, lo, identifier, identifier AS record, taxon, members, {age} AS last_age,
                {level or "NULL::VARCHAR"} AS cluster FROM {layer.rows("records", partition)}"""
            for age, layer in possible or newest_first[:1]
        )
        if self.settings.identity == "sequence":
            sightings = f"SELECT * EXCLUDE (identifier) FROM ({sightings})"
        return f"(SELECT * FROM {members} JOIN ({sightings}) USING ({_key(self.settings)}, last_age))"

    @property
    def history(self) -> Sequence[Layer]:
        return self.layers[:-1] if self.name == "replay" else self.layers

    def members(self, without: str | None, with_ages: bool = False) -> Iterator[tuple[Partition, str]]:
        """Yield each range of digests, with SQL for the set's records in it."""
        condition = CONDITIONS[{"replay": "union", "intersection": "release"}.get(self.name, self.name)]
        is_empty = len(self.layers) == 1 and self.name in ("replay", "forget")
        for partition in [] if is_empty else partitions_of(self.history):
            joins = f"ANTI JOIN {without} USING (hi, lo)" if without else ""
            if self.name == "intersection":
                assert self.other, "an intersection needs another layer"
                joins += f" SEMI JOIN {self.other.rows('records', partition)} USING ({_key(self.settings)})"
            everything = presence(self.history, self.settings, partition, with_ages)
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
