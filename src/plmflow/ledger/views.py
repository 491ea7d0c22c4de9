"""The documented views that `plmflow sql` offers, and one protein's history as read from them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import duckdb
import pyarrow as pa

from plmflow.core.checksums import trusting
from plmflow.core.digest import digest_sequences
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import Connection, literal
from plmflow.ledger.layer import Layer, Partition, Table
from plmflow.ledger.sets import presence
from plmflow.sources.records import normalise

_DIGEST = "lower(lpad(hex(hi), 16, '0') || lpad(hex(lo), 16, '0')) AS digest"
_EVERYTHING = Partition()
# Each view reads these of a layer's tables.
_TABLES: dict[str, Table] = {
    "records": "records",
    "lifetimes": "records",
    "sequences": "sequences",
    "dataset_records": "records",
    "dataset_sequences": "sequences",
}


@dataclass(frozen=True)
class NamedLayer:
    name: str
    release: str
    layer: Layer


def create_views(
    connection: Connection,
    releases: Sequence[NamedLayer],
    datasets: Sequence[NamedLayer],
    settings: LedgerConfig,
    query: str,
) -> None:
    """Create the SQL views. Only the files behind those that the query names are checked, since that reads them."""
    with trusting():
        views = _views(releases, datasets, settings)
    words = set(re.findall(r"\w+", query.lower()))
    for view, table in _TABLES.items():
        for named in (datasets if view.startswith("dataset") else releases) if view in words else []:
            named.layer.check(table)
    try:
        for name, definition in views.items():
            connection.execute(f"CREATE VIEW {name} AS {definition}")
    # DuckDB has looked into a file that the query does not need.
    except (duckdb.Error, UnicodeDecodeError):
        for named, table in product([*releases, *datasets], _TABLES.values()):
            named.layer.check(table)
        raise


def _views(releases: Sequence[NamedLayer], datasets: Sequence[NamedLayer], settings: LedgerConfig) -> dict[str, str]:
    views = {}
    if releases:
        views["releases"] = " UNION ALL ".join(
            f"SELECT {literal(named.name)} AS year, {literal(named.release)} AS release, {position} AS position, "
            f"{named.layer.records}::BIGINT AS records, {named.layer.sequences}::BIGINT AS new_sequences"
            for position, named in enumerate(releases, start=1)
        )
        views["records"] = _records(releases, "year")
        views["sequences"] = _sequences(releases, "first_year")
        years = f"[{', '.join(literal(named.name) for named in reversed(releases))}]"
        views["lifetimes"] = (
            f"SELECT identifier, {_DIGEST}, {years}[first_age + 1] AS first_year, {years}[last_age + 1] AS last_year, "
            f"multiplicity FROM {presence([named.layer for named in releases], settings, _EVERYTHING)}"
        )
    if datasets:
        views["dataset_records"] = _records(datasets, "dataset")
        views["dataset_sequences"] = _sequences(datasets, "dataset")
    return views


def _records(layers: Sequence[NamedLayer], label: str) -> str:
    return " UNION ALL ".join(
        f"SELECT {literal(named.name)} AS {label}, identifier, {_DIGEST}, taxon, members "
        f"FROM {named.layer.rows('records', _EVERYTHING)}"
        for named in layers
    )


def _sequences(layers: Sequence[NamedLayer], label: str) -> str:
    return " UNION ALL ".join(
        f"SELECT {literal(named.name)} AS {label}, {_DIGEST}, sequence, length(sequence) AS length "
        f"FROM {named.layer.rows('sequences', _EVERYTHING)}"
        for named in layers
    )


Digest = tuple[int, int]
Record = tuple[Digest, str]

# This matches an accession as it stands in the identifiers of UniRef and UniProtKB.
_IS_NAMED = """identifier = $name OR (contains(identifier, $name) AND
    (regexp_replace(identifier, '^UniRef[0-9]+_', '') = $name OR list_contains(split(identifier, '|')[2:], $name)))"""


class Event(NamedTuple):
    year: str
    release: str
    event: str
    identifier: str
    digest: str


def trace(connection: Connection, releases: Sequence[NamedLayer], name_or_sequence: str) -> Iterator[Event]:
    """List every record with this sequence, or with a sequence that this identifier ever had."""
    layers = [named.layer for named in releases]
    digests = _digests_of_sequence(connection, layers, name_or_sequence)
    digests = digests or _digests_of_name(connection, layers, name_or_sequence.strip().removeprefix(">"))
    previous: set[Record] = set()
    ever: set[Record] = set()
    for named in releases:
        present = _records_with(connection, named.layer, digests)
        for record in sorted(previous | present, key=lambda record: (record in present, record[1], record[0])):
            (hi, lo), identifier = record
            event = _event(record, present, previous, ever)
            yield Event(named.name, named.release, event, identifier, f"{hi:016x}{lo:016x}")
        previous, ever = present, ever | present


def _event(record: Record, present: set[Record], previous: set[Record], ever: set[Record]) -> str:
    if record in present:
        return "kept" if record in previous else "returned" if record in ever else "novel"
    if any(digest == record[0] for digest, _ in present):
        return "renamed"
    return "changed" if any(identifier == record[1] for _, identifier in present) else "removed"


def _digests_of_sequence(connection: Connection, layers: Sequence[Layer], text: str) -> set[Digest]:
    with suppress(ValueError):
        hi, lo = digest_sequences(pa.array([normalise(text)]))
        digests = {(int(hi[0]), int(lo[0]))}
        if any(_records_with(connection, layer, digests) for layer in layers):
            return digests
    return set()


def _digests_of_name(connection: Connection, layers: Sequence[Layer], name: str) -> set[Digest]:
    queries = (f"SELECT hi, lo FROM {layer.rows('records', Partition())} WHERE {_IS_NAMED}" for layer in layers)
    return {digest for query in queries for digest in connection.execute(query, {"name": name}).fetchall()}


def _records_with(connection: Connection, layer: Layer, digests: set[Digest]) -> set[Record]:
    by_partition = defaultdict(list)
    for hi, _ in digests:
        by_partition[Partition(hi * layer.partitions >> 64, layer.partitions)].append(f"{hi}::UBIGINT")
    found = set()
    for partition, wanted in by_partition.items():
        query = f"SELECT hi, lo, identifier FROM {layer.rows('records', partition)} WHERE hi IN ({', '.join(wanted)})"
        found |= {((hi, lo), identifier) for hi, lo, identifier in connection.execute(query).fetchall()}
    return {record for record in found if record[0] in digests}
