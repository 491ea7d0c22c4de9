"""The cascade as one searcher, so that its links can be stored as hits."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.mmseqs import Mmseqs
from plmflow.homology.searcher import Pairs

# The cascade holds its pairs in memory, and within one family that is every pair.
SHARD_RESIDUES = 10_000_000
_PAIRS_AT_ONCE = 5_000_000

_ANY_EVALUE = 1e30


@dataclass(frozen=True)
class CascadeSearcher:
    config: HomologyConfig

    def settings(self) -> dict[str, object]:
        return {"program": "cascade", **self.config.model_dump(mode="json")}

    def version(self) -> str:
        versions = Cascade(self.config, Allocation()).versions()
        return "; ".join(f"{stage} {version}" for stage, version in versions.items())

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        cascade = Cascade(self.config, allocation)
        step = max(1, _PAIRS_AT_ONCE // max(1, len(targets)))
        for first in range(0, len(queries) if len(targets) else 0, step):
            links = cascade.links(queries.slice(first, step), targets)
            found = Pairs(Pairs.of(links).queries + first, Pairs.of(links).targets)
            is_asked = np.full(len(found), True) if pairs is None else np.isin(found.codes(), pairs.codes())
            if is_asked.any():
                evalues = links["evalue"].to_numpy()[is_asked]
                yield self._measured(queries, targets, found[is_asked], pa.array(evalues), allocation)

    def _measured(
        self, queries: pa.Array, targets: pa.Array, found: Pairs, evalues: pa.Array, allocation: Allocation
    ) -> pa.RecordBatch:
        """One aligner measures every link, so that an identity does not depend on which program found it."""
        aligner = Mmseqs(_ANY_EVALUE, self.config.db_size)
        aligned = pa.Table.from_batches(aligner.search(queries, targets, allocation, found), HITS)
        rows = pc.index_in(pa.array(found.codes()), pa.array(Pairs.of(aligned).codes()))
        measures = [aligned[name].take(rows).combine_chunks() for name in HITS.names[3:]]
        return pa.RecordBatch.from_arrays([found.queries, found.targets, evalues, *measures], schema=HITS)
