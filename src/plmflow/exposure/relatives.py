"""A tally's counts within a pool: a release, all that was ever held, or what a model could draw."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.arrow import Indices
from plmflow.exposure.bands import UNRELATED
from plmflow.exposure.config import BANDS
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.tally import tally_file
from plmflow.ledger.database import Connection, fetch_table, read_parquet

# Whether each release held a record, oldest first.
Presence = tuple[bool, ...]
# For each kind of past, whether such relatives are in it.
Pool = NDArray[np.bool_]

_IS_MEMBER: dict[str, Callable[[Presence], bool]] = {
    "release": lambda held: held[-1],
    "added": lambda held: held[-1] and not any(held[-2:-1]),
    "forget": lambda held: not held[-1] and any(held[-2:-1]),
    "novel": lambda held: held[-1] and not any(held[:-1]),
    "union": any,
    "replay": any,
}


@dataclass(frozen=True)
class Draw:
    """A set of the ledger as of a release, which is given by its place."""

    position: int
    set_name: str
    has_weight: Callable[[Presence], bool] | None = None
    """For a term with record weights of its own."""

    def holds(self, positions: frozenset[int]) -> bool:
        """Whether it holds a record that was in these releases."""
        held = tuple(position in positions for position in range(self.position + (self.set_name != "replay")))
        return _IS_MEMBER[self.set_name](held) and (not self.has_weight or self.has_weight(held))


@dataclass(frozen=True)
class Counts:
    """A row for each of a test set's sequences."""

    relatives: Indices
    """A column for each band."""
    nearest: NDArray[np.float64]
    """The highest identity, or NaN."""

    @property
    def levels(self) -> Indices:
        """The closest band that has a relative, or `UNRELATED`."""
        levels: Indices = UNRELATED - np.count_nonzero(self.relatives, axis=1)
        return levels


class Relatives:
    def __init__(self, connection: Connection, queries: QuerySet, folder: Path) -> None:
        """It takes the connection for itself."""
        self._connection = connection
        self._size = len(queries.sequences)
        tally = read_parquet([tally_file(folder)])
        kinds = fetch_table(connection, f"SELECT DISTINCT past, contaminated FROM {tally}")
        connection.register("kinds", kinds.append_column("kind", pa.array(np.arange(len(kinds)))))
        connection.register("queries", queries.digests())
        connection.execute(
            f"""CREATE TABLE tally AS SELECT row, kind, level, relatives, identity
            FROM {tally} JOIN kinds USING (past, contaminated) JOIN queries USING (query_hi, query_lo)"""
        )
        self._is_clean: Pool = ~np.array(kinds["contaminated"].to_pylist(), bool)
        self._kinds_with: dict[frozenset[int], list[int]] = {}
        for kind, past in enumerate(kinds["past"].to_pylist()):
            for history in past.split(";"):
                self._kinds_with.setdefault(frozenset(map(int, history.split())), []).append(kind)

    def of_release(self, position: int) -> dict[str, Pool]:
        """The pools that need no method. A sequence that was only renamed has not been removed."""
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
        for positions, kinds in self._kinds_with.items():
            if draw.holds(positions):
                pool[kinds] = True
        return pool
