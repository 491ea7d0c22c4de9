"""Each test protein's relatives, counted by their closeness and their past.

Relatives with the same past are in the same sets in every year, so this small table answers for any release or
method, and the hits, which may be billions, are read only to make it.
"""

from collections.abc import Sequence
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.messages import Progress
from plmflow.corpus.decontamination import list_contaminated
from plmflow.exposure import DEFINITIONS_VERSION, STORE
from plmflow.exposure.bands import graded_hits
from plmflow.exposure.config import ExposureSections, counting_settings
from plmflow.ledger.database import Connection, connect, literal
from plmflow.ledger.layer import Layer, partitions_of

_MANIFEST, _TABLE = "tally.json", "tally.parquet"


def tally_once(
    layers: Sequence[Layer],
    hits: Sequence[Path],
    leaks: Sequence[Path],
    config: ExposureSections,
    allocation: Allocation,
) -> Path:
    """`hits` are the test set's in each layer, and `leaks` decontamination's."""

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
