"""One protein through the years, across changes of name and of sequence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from plmflow.core.digest import digest_sequences
from plmflow.ledger.database import Connection
from plmflow.ledger.layer import Layer, Partition
from plmflow.ledger.views import NamedLayer
from plmflow.sources.records import normalise

Digest = tuple[int, int]
Record = tuple[Digest, str]

# An accession as it stands in the identifiers of UniRef and UniProtKB.
_IS_NAMED = """identifier = $name OR (contains(identifier, $name) AND
    (regexp_replace(identifier, '^UniRef[0-9]+_', '') = $name OR list_contains(split(identifier, '|')[2:], $name)))"""


class Event(NamedTuple):
    year: str
    release: str
    event: str
    identifier: str
    digest: str


def trace(connection: Connection, releases: Sequence[NamedLayer], name_or_sequence: str) -> Iterator[Event]:
    """Every record with this sequence, or with a sequence that this identifier ever had."""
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
