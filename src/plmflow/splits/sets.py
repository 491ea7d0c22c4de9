"""The third step: sending every record to its set, and describing each set's lengths and composition."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import read_by_row_group, unpack_strings
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import InputError
from plmflow.ledger.database import Connection, connect, fetch_table, read_parquet, stream
from plmflow.ledger.layer import Partition, partitions_of
from plmflow.sources.mistakes import warn_of_repeats
from plmflow.sources.records import MAX_RESIDUES
from plmflow.sources.writing import as_fasta, as_sheet
from plmflow.splits.filter import followed_rows, shard_files
from plmflow.splits.split import SETS, Split


class Profile:
    def __init__(self) -> None:
        self._by_length = np.zeros(MAX_RESIDUES + 1, np.int64)
        self._by_letter = np.zeros(256, np.int64)

    def add(self, sequences: pa.Array) -> None:
        letters, offsets = unpack_strings(sequences)
        np.add.at(self._by_length, np.diff(offsets), 1)
        self._by_letter += np.bincount(letters, minlength=256)

    def summary(self) -> Document:
        records = int(self._by_length.sum())
        residues = int(self._by_letter.sum())
        quartiles = np.searchsorted(np.cumsum(self._by_length), np.array([0.25, 0.5, 0.75]) * records).tolist()
        shares = {chr(letter): int(self._by_letter[letter]) / residues for letter in np.flatnonzero(self._by_letter)}
        return {
            "records": records,
            "residues": residues,
            "mean_length": residues / records if records else None,
            "length_quartiles": quartiles if records else None,
            "composition": shares,
        }


FASTA_NAMES = {"train": "train.full.fasta", "valid": "valid.fasta", "test": "test.full.fasta"}
REMOVED = "removed.tsv"

_RECORDS = pa.schema(
    [("hi", pa.uint64()), ("lo", pa.uint64()), ("header", pa.string()), ("sequence", pa.large_string())]
)
_REMOVED_COLUMNS = ["identifier", "stage", "partner", "evalue", "partner_set", "description"]
_COUNTS = "counts.json"


def sets_folder(split: Split) -> Path:
    return split.folder / "sets"


def read_counts(split: Split) -> Document:
    return read_document(sets_folder(split) / _COUNTS, "split")


def records_of(split: Split, name: str) -> Iterator[pa.RecordBatch]:
    """Yield a set's records before clustering, in digest order."""
    return read_by_row_group(sets_folder(split) / f"{name}.parquet")


def identifiers_of(headers: pa.Array) -> pa.Array:
    return pc.list_element(pc.utf8_split_whitespace(headers, max_splits=1), 0)


def write_sets(split: Split, allocation: Allocation) -> None:
    def fill(draft: Path) -> None:
        with connect(allocation) as connection:
            _describe_drawn(connection, split)
            counts = _write(connection, split, draft)
            if not counts["sets"]["train"]["records"]:
                raise InputError(
                    "the split",
                    "every sequence is held out or is a homolog of one that is, so none is left for train",
                    "Ask for smaller sets; if the input is one family, it has no homology-free split.",
                )
            _warn_of_repeats(connection, split)
            write_document(draft / _COUNTS, "split", counts | {"drawn": _count_drawn(connection, split)})

    build_once(sets_folder(split), fill)


def _warn_of_repeats(connection: Connection, split: Split) -> None:
    layer = split.source.layer
    records = " UNION ALL ".join(f"SELECT identifier FROM {layer.rows('records', of)}" for of in partitions_of([layer]))
    query = rf"""SELECT count(*) AS count, coalesce(min(name), '') AS example
        FROM (SELECT regexp_extract(identifier, '\S+') AS name FROM ({records}) GROUP BY name HAVING count(*) > 1)"""
    warn_of_repeats("the input", **fetch_table(connection, query).to_pylist()[0])


def _describe_drawn(connection: Connection, split: Split) -> None:
    """Make the table `drawn`, which has each drawn sequence, its first header, and whether it has a homolog."""
    drawn = split.drawn().drop_columns("sequence")
    connection.register("stored", drawn.append_column("drawn_row", pa.array(np.arange(len(drawn)))))
    connection.execute(f"CREATE VIEW findings AS FROM {read_parquet(shard_files(split))}")
    connection.execute("CREATE TABLE removals AS FROM findings WHERE stage IS NOT NULL ORDER BY hi")
    connection.execute("CREATE TABLE names (drawn_row BIGINT, header VARCHAR)")
    for collection, condition in ((split.source, "NOT is_given"), (split.given_test, "is_given")):
        for partition in partitions_of([collection.layer]) if collection else []:
            assert collection
            connection.execute(
                f"""INSERT INTO names SELECT drawn_row, min(header)
                FROM {collection.records(partition)} JOIN stored USING (hi, lo) WHERE {condition} GROUP BY drawn_row"""
            )
    connection.execute(
        """CREATE TABLE drawn AS
        SELECT * REPLACE (coalesce(has_homolog, drawn_row IN (SELECT drawn_row FROM findings)) AS has_homolog)
        FROM stored JOIN names USING (drawn_row)"""
    )


def _placed(split: Split, partition: Partition) -> str:
    """Place each record. A sequence is held out once, to keep the sizes, and its other records are `duplicate`."""
    return f"""
        WITH placed AS (
            SELECT record.*, own.held_in, removal.evalue,
                CASE WHEN own.held_in IS NULL THEN removal.stage
                    WHEN row_number() OVER (PARTITION BY record.hi, record.lo ORDER BY record.header) > 1
                    THEN 'duplicate' END AS stage,
                coalesce(removal.drawn_row, own.drawn_row) AS drawn_row
            FROM {split.source.records(partition)} AS record
            LEFT JOIN (FROM drawn WHERE NOT is_given) AS own USING (hi, lo)
            LEFT JOIN (FROM removals WHERE {partition.condition}) AS removal USING (hi, lo))
        SELECT placed.hi, placed.lo, placed.header, sequence, stage, coalesce(evalue, 0) AS evalue,
            CASE WHEN stage IS NULL THEN coalesce(placed.held_in, 'train') ELSE 'removed' END AS place,
            partner.header AS partner, partner.held_in AS partner_set
        FROM placed LEFT JOIN drawn AS partner USING (drawn_row)
        ORDER BY placed.hi, placed.lo, placed.header, stage"""


def _write(connection: Connection, split: Split, draft: Path) -> Document:
    profiles = {name: Profile() for name in ("input", *SETS)}
    stages = Counter[str]()
    with ExitStack() as stack:
        fasta = {name: stack.enter_context((draft / file).open("wb")) for name, file in FASTA_NAMES.items()}
        parquet = {
            name: stack.enter_context(pq.ParquetWriter(draft / f"{name}.parquet", _RECORDS, compression="zstd"))
            for name in SETS
        }
        removed = stack.enter_context((draft / REMOVED).open("wb"))
        removed.write("\t".join(_REMOVED_COLUMNS).encode() + b"\n")

        def add(name: str, rows: pa.RecordBatch) -> None:
            if len(rows):
                fasta[name].write(as_fasta(rows["header"], rows["sequence"]))
                parquet[name].write_batch(rows.select(_RECORDS.names).cast(_RECORDS))
                profiles[name].add(rows["sequence"])

        for partition in partitions_of([split.source.layer]):
            for rows in stream(connection, _placed(split, partition)):
                profiles["input"].add(rows["sequence"])
                for name in SETS:
                    add(name, rows.filter(pc.field("place") == name))
                gone = rows.filter(pc.field("place") == "removed")
                removed.write(_as_removed(gone))
                stages.update(gone["stage"].to_pylist())
        if split.given_test:
            for rows in stream(connection, f"FROM {split.given_test.records(Partition())} ORDER BY hi, lo, header"):
                add("test", rows)
    return {
        "sets": {name: profile.summary() for name, profile in profiles.items()},
        "removed": dict(sorted(stages.items())),
    }


def _as_removed(rows: pa.RecordBatch) -> bytes:
    evalues = pa.array([f"{evalue:.3g}" for evalue in rows["evalue"].to_pylist()], pa.string())
    descriptions = pc.replace_substring(pc.replace_substring_regex(rows["header"], r"^\S+\s*", ""), "\t", " ")
    names = [identifiers_of(rows[column]) for column in ("header", "partner")]
    return as_sheet(names[0], rows["stage"], names[1], evalues, rows["partner_set"], descriptions)


def _count_drawn(connection: Connection, split: Split) -> Document:
    drawn = fetch_table(connection, "FROM drawn ORDER BY drawn_row")
    counts = {}
    for name, is_followed in followed_rows(split.drawn()).items():
        if members := drawn.filter(pc.field("is_sampled") if name == "sample" else pc.field("held_in") == name):
            counts[name] = {
                "sequences": len(members),
                "followed": int(is_followed.sum()),
                "alone": len(drawn.filter(is_followed).filter(~pc.field("has_homolog"))),
                "groups": pc.count_distinct(members["group"]).as_py(),
            }
    return counts
