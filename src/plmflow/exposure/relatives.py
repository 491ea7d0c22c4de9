"""Reading a tally: how many relatives of each test protein a release held, or a model could draw."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.arrow import Indices
from plmflow.exposure.config import BANDS
from plmflow.exposure.draws import Draw
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.search import UNRELATED
from plmflow.exposure.tally import read_tally
from plmflow.ledger.database import Connection, fetch_table, read_parquet

# A pool says, for each kind of past, whether such relatives are in it.
Pool = NDArray[np.bool_]


@dataclass(frozen=True)
class Counts:
    """Counts of relatives, with a row for each of a test set's sequences."""

    relatives: Indices
    """The number of relatives, with a column for each band of identity."""
    nearest: NDArray[np.float64]
    """The highest identity, or NaN."""

    @property
    def levels(self) -> Indices:
        """The closest band that has a relative, or `UNRELATED`."""
        levels: Indices = UNRELATED - np.count_nonzero(self.relatives, axis=1)
        return levels


class Relatives:
    def __init__(self, connection: Connection, queries: QuerySet, folder: Path) -> None:
        """Read a tally. The connection must not be used for anything else."""
        self._connection = connection
        self._size = len(queries.sequences)
        table, self._about = read_tally(folder)
        tally = read_parquet([table])
        kinds = fetch_table(connection, f"SELECT DISTINCT past, contaminated FROM {tally}")
        connection.register("kinds", kinds.append_column("kind", pa.array(np.arange(len(kinds)))))
        connection.register("queries", queries.digests())
        connection.execute(
            f"""CREATE TABLE tally AS SELECT row, kind, level, relatives, identity
            FROM {tally} JOIN kinds USING (past, contaminated) JOIN queries USING (query_hi, query_lo)"""
        )
        self._is_clean: Pool = ~np.array(kinds["contaminated"].to_pylist(), bool)
        self._kinds_with: dict[str, list[int]] = {}
        for kind, past in enumerate(kinds["past"].to_pylist()):
            for history in past.split(";"):
                self._kinds_with.setdefault(history, []).append(kind)

    def of_release(self, position: int) -> dict[str, Pool]:
        """Count the pools that need no method. A sequence that was only renamed has not been removed."""
        release, ever = (self._held(Draw(position, name)) for name in ("release", "union"))
        return {"release": release, "ever": ever, "removed": ever & ~release, "drawable": release & self._is_clean}

    def drawable(self, draws: Iterable[Draw]) -> Pool:
        pool = np.zeros_like(self._is_clean)
        for draw in draws:
            pool |= self._held(draw)
        return pool & self._is_clean

    def count(self, pool: Pool) -> Counts:
        self._connection.register("pool", pa.table({"kind": np.flatnonzero(pool)}))
        found = fetch_table(
            self._connection,
            """SELECT row, level, sum(relatives)::BIGINT AS relatives, max(identity) AS identity
            FROM tally SEMI JOIN pool USING (kind) GROUP BY row, level""",
        )
        rows = found["row"].to_numpy()
        by_level = np.zeros((self._size, len(BANDS)), np.int64)
        nearest = np.full(self._size, np.nan)
        by_level[rows, found["level"].to_numpy()] = found["relatives"].to_numpy()
        np.fmax.at(nearest, rows, found["identity"].to_numpy())
        return Counts(by_level.cumsum(axis=1), nearest)

    def _held(self, draw: Draw) -> Pool:
        pool = np.zeros_like(self._is_clean)
        # The datasets follow the releases, and each is a history of one layer.
        first = self._about["releases"] + self._about["datasets"].index(draw.dataset) if draw.dataset else 0
        for history, kinds in self._kinds_with.items():
            sightings = (sighting.partition(":") for sighting in history.split())
            passes = {int(position) - first: digits for position, _, digits in sightings}
            if (last := draw.last_sighting(passes)) is not None:
                pool[kinds] |= not draw.filters or passes[last][self._about["filters"].index(draw.filters)] == "1"
        return pool
