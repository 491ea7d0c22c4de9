"""The one interface to every search program."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices

# UniProt's mean length, which turns a declared number of sequences into residues.
MEAN_LENGTH = 400


@dataclass(frozen=True)
class Pairs:
    """Row numbers of queries and of targets."""

    queries: Indices
    targets: Indices

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, which: NDArray[Any]) -> "Pairs":
        return Pairs(self.queries[which], self.targets[which])

    def swapped(self) -> "Pairs":
        return Pairs(self.targets, self.queries)

    def codes(self) -> Indices:
        """One number for each pair."""
        return self.queries << 32 | self.targets

    def by_query(self) -> Iterator[tuple[int, Indices]]:
        order = np.argsort(self.codes())
        queries, starts = np.unique(self.queries[order], return_index=True)
        return zip(queries.tolist(), np.split(self.targets[order], starts[1:]), strict=False)

    @classmethod
    def of(cls, hits: pa.Table | pa.RecordBatch) -> "Pairs":
        return cls(hits["query"].to_numpy(), hits["target"].to_numpy())


class Searcher(Protocol):
    """A program with its threshold and declared database size. No cap may hide a hit from it."""

    def version(self) -> str: ...

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The significant hits between two arrays of sequences, as `contracts.HITS`, among `pairs` if given.

        Whether a pair is a hit must not depend on what else is searched with it.
        """


class StoredSearcher(Searcher, Protocol):
    """One whose hits can be stored."""

    def settings(self) -> dict[str, object]:
        """Everything that decides which hits it finds. They are stored under this."""
