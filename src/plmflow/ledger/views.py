"""The documented views that `plmflow sql` offers. They outlast any change to the files beneath them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import duckdb

from plmflow.core.checksums import trusting
from plmflow.ledger.config import LedgerConfig
from plmflow.ledger.database import Connection, literal
from plmflow.ledger.layer import Layer, Partition, Table
from plmflow.ledger.sets import presence

_DIGEST = "lower(lpad(hex(hi), 16, '0') || lpad(hex(lo), 16, '0')) AS digest"
_EVERYTHING = Partition()
# Which of a layer's tables each view reads.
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
    """Only the files behind the views that the query names are checked, since that means reading them."""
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
