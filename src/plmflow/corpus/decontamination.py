"""Which sequences are too close to a validation protein to be trained on."""

from collections.abc import Sequence
from pathlib import Path

from plmflow.corpus.config import DecontaminationConfig
from plmflow.homology.hit_store import hit_files
from plmflow.ledger.database import Connection, read_parquet


def list_contaminated(connection: Connection, hit_folders: Sequence[Path], settings: DecontaminationConfig) -> str:
    """Make a table of the contaminated sequences' digests, and return its name."""
    connection.execute("CREATE OR REPLACE TABLE contaminated (hi UBIGINT, lo UBIGINT)")
    if files := [file for folder in hit_folders for file in hit_files(folder)]:
        connection.execute(
            f"""INSERT INTO contaminated SELECT DISTINCT hi, lo FROM {read_parquet(files)}
            WHERE identity >= ? AND least(query_coverage, target_coverage) >= ?""",
            [settings.identity, settings.coverage],
        )
    return "contaminated"
