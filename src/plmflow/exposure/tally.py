"""The tally: each test protein's relatives, counted by their closeness and their past.

Relatives with the same past are in the same sets in every year, so this one small table answers for any release
or method. The hits, which may be billions, are read only to make it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.messages import Progress
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.filters import Filters, measured
from plmflow.exposure import DEFINITIONS_VERSION, STORE
from plmflow.exposure.config import ExposureSections, counting_settings
from plmflow.exposure.search import graded_hits
from plmflow.ledger.database import Connection, connect, literal
from plmflow.ledger.layer import Layer, partitions_of, sequences_of

_MANIFEST, _TABLE = "tally.json", "tally.parquet"


def tally_once(
    layers: Sequence[Layer],
    hits: Sequence[Path],
    leaks: Sequence[Path],
    config: ExposureSections,
    allocation: Allocation,
    datasets: Sequence[str] = (),
    filters: Mapping[str, Filters] | None = None,
) -> Path:
    """Store the tally unless it exists. `hits` are the test set's in each layer, and `leaks` are decontamination's.

    The last layers are those of `datasets`. Each of `filters` is a setting that some year has, under its key.
    """
    releases, filters = len(layers) - len(datasets), filters or {}
    about = {"datasets": list(datasets), "filters": list(filters)} if datasets or filters else {}

    def fill(draft: Path) -> None:
        graded = graded_hits(hits, config.exposure.coverage)
        # A dataset may repeat a sequence of the ledger.
        graded = (
            f"(SELECT DISTINCT ON (query_hi, query_lo, hi, lo) * FROM {graded} ORDER BY level, identity DESC)"
            if datasets
            else graded
        )
        with connect(allocation) as connection:
            connection.execute("SET preserve_insertion_order = false")
            _trace_relatives(
                connection, graded, layers, releases, config.ledger.identity == "record", [*filters.values()]
            )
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
        write_document(draft / _MANIFEST, "hits", {"releases": releases, "files": [_TABLE], **about})

    # The folders of hits name the layers, the queries and the searches.
    inputs = [list(map(str, folders)) for folders in (hits, leaks)]
    further = [about, [str(each.taxa_folder) for each in filters.values()]] if about else []
    folder = STORE / "tallies" / fingerprint(inputs, counting_settings(config), DEFINITIONS_VERSION, *further)
    build_once(folder, fill)
    return folder


def read_tally(folder: Path) -> tuple[Path, Document]:
    """Return the tally's table, and its manifest."""
    return folder / _TABLE, read_document(folder / _MANIFEST, "hits")


def _trace_relatives(
    connection: Connection,
    hits: str,
    layers: Sequence[Layer],
    releases: int,
    by_record: bool,
    filters: Sequence[Filters],
) -> None:
    """Make the table `pasts`. A past such as '0 1;2' lists the layers that held each of a sequence's records.

    With filters, '1:01' says that in layer 1 the record fails the first setting of them, and passes the second.
    """
    connection.execute(f"CREATE TABLE relatives AS SELECT DISTINCT hi, lo FROM {hits} ORDER BY hi")
    connection.execute("CREATE TABLE pasts (hi UBIGINT, lo UBIGINT, past VARCHAR)")
    key = "hi, lo, identifier" if by_record else "hi, lo"
    partitions = partitions_of(layers)
    progress = Progress("tracing relatives", len(partitions))
    for partition in partitions:
        wanted = f"(SELECT * FROM relatives WHERE {partition.condition})"
        if any(each.needs_sequences for each in filters):
            sequences = f"(SELECT * FROM {sequences_of(layers, partition)} SEMI JOIN {wanted} USING (hi, lo))"
            wanted = f"(SELECT DISTINCT * FROM {measured(sequences)})"
        connection.execute(f"CREATE OR REPLACE TABLE wanted AS FROM {wanted}")
        sightings = " UNION ALL ".join(
            f"""SELECT {key}, {position} AS position, {_passes(filters, position >= releases)} AS passes
            FROM {layer.rows("records", partition)} JOIN wanted USING (hi, lo) GROUP BY {key}"""
            for position, layer in enumerate(layers)
        )
        connection.execute(
            f"""INSERT INTO pasts SELECT hi, lo, array_to_string(list_sort(list_distinct(list(history))), ';') FROM (
                SELECT hi, lo, array_to_string(list_sort(list(position || passes)), ' ') AS history
                FROM ({sightings}) GROUP BY {key}) GROUP BY hi, lo"""
        )
        progress.update(partition.index + 1)


def _passes(filters: Sequence[Filters], is_a_dataset: bool) -> str:
    verdicts = (replace(each, is_for_a_dataset=is_a_dataset).verdict() for each in filters)
    digits = [f"max(({verdict} IS NULL)::INT)" for verdict in verdicts]
    return " || ".join(["':'", *digits]) if digits else "''"
