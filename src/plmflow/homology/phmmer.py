"""pHMMER, through pyhmmer, with its defaults. Significance is the full sequence's E-value."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa
from pyhmmer.easel import Alphabet, DigitalSequence, DigitalSequenceBlock, TextSequence
from pyhmmer.errors import UnexpectedError
from pyhmmer.plan7 import Builder, Hit, Pipeline

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import HITS, Indices
from plmflow.core.iterables import map_in_order
from plmflow.homology.searcher import Pairs

# The alphabet is declared and never guessed, since GATTACA is a peptide here.
_AMINO = Alphabet.amino()


@dataclass(frozen=True)
class Phmmer:
    evalue: float
    db_size: int

    def version(self) -> str:
        return f"pyhmmer {version('pyhmmer')}"

    def search(
        self, queries: pa.Array, targets: pa.Array, allocation: Allocation, pairs: Pairs | None = None
    ) -> Iterator[pa.RecordBatch]:
        rows = np.arange(len(targets)) if pairs is None else np.unique(pairs.targets)
        if len(rows) == 0:
            return
        digital = {row: _digitise(row, targets) for row in rows.tolist()}
        everything = DigitalSequenceBlock(_AMINO, digital.values())

        def block_of(rows: Iterable[int]) -> "DigitalSequenceBlock[Any]":
            return DigitalSequenceBlock(_AMINO, map(digital.__getitem__, rows))

        def search_one(task: tuple[int, Indices | None]) -> pa.RecordBatch:
            row, among = task
            query = _digitise(row, queries)
            block = everything if among is None else block_of(self._promising(query, block_of(among.tolist())))
            hits = Pipeline(_AMINO, Z=self.db_size, E=self.evalue).search_seq(query, block) if len(block) else []
            return pa.RecordBatch.from_pylist([_describe(row, hit) for hit in hits if hit.reported], HITS)

        tasks = ((query, None) for query in range(len(queries))) if pairs is None else pairs.by_query()
        yield from map_in_order(search_one, tasks, allocation.threads)

    def _promising(self, query: "DigitalSequence[Any]", block: "DigitalSequenceBlock[Any]") -> list[int]:
        """Tell from a rough profile whether to calibrate a true one, which costs more than searching a few targets."""
        pipeline = Pipeline(_AMINO, Z=self.db_size, E=self.evalue * 100, F1=0.06, F2=0.005, F3=1e-4)
        try:
            hits = pipeline.search_seq(query, block, Builder(_AMINO, EmN=8, EvN=6, EfN=12))
        except UnexpectedError:
            # So few samples do not always give a fit.
            return [int(target.name) for target in block]
        return [int(hit.name) for hit in hits if hit.reported]


def _digitise(row: int, sequences: pa.Array) -> "DigitalSequence[Any]":
    return TextSequence(name=str(row), sequence=sequences[row].as_py()).digitize(_AMINO)


def _describe(query: int, hit: Hit) -> dict[str, float]:
    best = hit.best_domain.alignment
    same = sum(a == b for a, b in zip(best.hmm_sequence.upper(), best.target_sequence.upper(), strict=True))
    return {
        "query": query,
        "target": int(hit.name),
        "evalue": hit.evalue,
        "identity": same / len(best.target_sequence),
        "query_coverage": (best.hmm_to - best.hmm_from + 1) / best.hmm_length,
        "target_coverage": (best.target_to - best.target_from + 1) / best.target_length,
    }
