"""The clusters that `data.balance` draws by: UniRef's own where the layers name them, and otherwise MMseqs2's."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.fingerprint import fingerprint
from plmflow.homology.mmseqs import cluster, mmseqs_version
from plmflow.ledger.database import connect, read_parquet
from plmflow.ledger.layer import Partition
from plmflow.ledger.sets import RecordSet

IDENTITIES = {"uniref50": 0.5, "uniref90": 0.9}

_MANIFEST, _TABLE = "clusters.json", "clusters.parquet"


@dataclass(frozen=True)
class Clusters:
    level: str | None = None
    """The column of the layers' records that names the clusters."""
    folder: Path | None = None
    """The folder of MMseqs2's clusters, if there is no such column."""

    def rows(self, partition: Partition) -> str:
        """Return SQL for each sequence's `representative`, in a range of digests."""
        assert self.folder
        return f"(SELECT * FROM {read_parquet([self.folder / _TABLE])} WHERE {partition.condition})"

    def program_version(self) -> str:
        assert self.folder
        return str(read_document(self.folder / _MANIFEST, "clusters")["version"])


def cluster_once(records: RecordSet, identity: float, allocation: Allocation) -> Clusters:
    """Cluster a set's sequences, unless that has been done. No filter acts, so every setting of them shares this."""
    digests: list[pa.RecordBatch] = []

    def sequences() -> Iterator[pa.Array]:
        # DuckDB gives its memory back before MMseqs2 starts.
        with connect(allocation) as connection:
            for batch in records.weighted_sequences(connection):
                # A slice would hold on to the sequences.
                digests.append(pa.concat_batches([batch.select(["hi", "lo"])]))
                yield batch["sequence"]

    def fill(draft: Path) -> None:
        with connect(allocation) as connection:
            queries = (f"SELECT count(DISTINCT (hi, lo)) FROM {members}" for _, members in records.members(None))
            count = sum(connection.execute(query).fetchall()[0][0] for query in queries)
        representatives = cluster(batches := sequences(), count, identity, allocation)
        # A single sequence is not read for clustering.
        list(batches)
        table = pa.Table.from_batches(digests).append_column("representative", pa.array(representatives))
        pq.write_table(table, draft / _TABLE, row_group_size=131_072, compression="zstd", use_dictionary=False)
        write_document(draft / _MANIFEST, "clusters", {"identity": identity, "version": mmseqs_version()})

    folder = paths.CLUSTERS / fingerprint(records.layers[-1].name, records.name, identity)
    build_once(folder, fill)
    return Clusters(folder=folder)
