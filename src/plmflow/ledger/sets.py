"""The sets of a history, as SQL over one range of digests at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from plmflow.core.config import LedgerConfig, SetName
from plmflow.ledger.database import Connection, stream
from plmflow.ledger.layer import Layer, Partition, partitions_of, sequences_of

# Conditions on the columns of `presence`, where an age counts releases back from the newest.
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


def presence(layers: Sequence[Layer], settings: LedgerConfig, partition: Partition) -> str:
    """SQL for every record of the union, with when it was present and its multiplicity as of the last layer."""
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
        """Identifier, sequence and multiplicity, in digest order. `without` names a table of digests."""
        for partition, members in self._members(without):
            yield from stream(
                connection,
                f"""SELECT identifier, sequence, multiplicity
                FROM {members} JOIN {sequences_of(self._history, partition)} USING (hi, lo)
                ORDER BY hi, lo, identifier""",
            )

    def weighted_sequences(self, connection: Connection, without: str | None = None) -> Iterator[pa.RecordBatch]:
        """Each sequence once, in digest order, with the summed weight of its records."""
        weight = "multiplicity" if self.name == "replay" else "1"
        for partition, members in self._members(without):
            yield from stream(
                connection,
                f"""SELECT hi, lo, sequence, weight
                FROM (SELECT hi, lo, sum({weight})::BIGINT AS weight FROM {members} GROUP BY hi, lo)
                JOIN {sequences_of(self._history, partition)} USING (hi, lo)
                ORDER BY hi, lo""",
            )

    @property
    def _history(self) -> Sequence[Layer]:
        return self.layers[:-1] if self.name == "replay" else self.layers

    def _members(self, without: str | None) -> Iterator[tuple[Partition, str]]:
        condition = CONDITIONS[{"replay": "union", "intersection": "release"}.get(self.name, self.name)]
        for partition in partitions_of(self._history) if self._history else []:
            joins = f"ANTI JOIN {without} USING (hi, lo)" if without else ""
            if self.name == "intersection":
                assert self.other, "an intersection needs another layer"
                joins += f" SEMI JOIN {self.other.rows('records', partition)} USING ({_key(self.settings)})"
            everything = presence(self._history, self.settings, partition)
            yield partition, f"(SELECT * FROM {everything} {joins} WHERE {condition})"
