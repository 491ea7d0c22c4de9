"""A split's settings, its folder and its input, which is kept in digest order so that its own order cannot matter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import SEQUENCES, read_stored
from plmflow.core.checksums import checked
from plmflow.core.documents import from_text
from plmflow.core.fingerprint import fingerprint
from plmflow.core.rng import key_of, random_words
from plmflow.core.values import Database
from plmflow.ledger.ingest import build_layer
from plmflow.ledger.layer import Layer, Partition
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import SourceReader
from plmflow.splits.config import SplitSettings


@dataclass(frozen=True)
class Collection:
    layer: Layer

    @classmethod
    def build(
        cls, folder: Path, files: Sequence[Path], database: Database, expected: Expectations, allocation: Allocation
    ) -> "Collection":
        def numbered(_: object) -> Iterator[pa.RecordBatch]:
            reader = SourceReader(
                files, database=database, threads=allocation.threads, expectations=expected, whole_headers=True
            )
            # A layer drops repeated records, and here every one must be accounted for.
            for batch in reader:
                numbers = pa.array(np.arange(reader.accepted - len(batch), reader.accepted)).cast(pa.string())
                yield batch.set_column(0, "identifier", pc.binary_join_element_wise(batch["identifier"], numbers, "\n"))

        return cls(build_layer(folder, None, numbered, allocation))

    def records(self, partition: Partition) -> str:
        """Return SQL for the columns hi, lo, header and sequence."""
        return f"""(SELECT hi, lo, split_part(identifier, chr(10), 1) AS header, sequence
            FROM {self.layer.rows("records", partition)}
            JOIN {self.layer.rows("sequences", partition)} USING (hi, lo))"""

    def sequences(self) -> pa.Table:
        return pa.Table.from_batches(self.layer.new_sequences(), SEQUENCES).combine_chunks()

    def first_drawn(self, seed: int, count: int) -> pa.Table:
        """Find the first sequences of a seeded shuffle, in one pass and with memory for those alone."""
        first = SEQUENCES.empty_table()
        last_turn = np.iinfo(np.uint64).max
        for batch in self.layer.new_sequences():
            early = batch.filter(drawing_turns(batch, seed) <= last_turn)
            first = pa.concat_tables([first, pa.table(early)])
            if len(first) > 2 * count:
                first = _in_turn(first, seed)[:count].combine_chunks()
                last_turn = drawing_turns(first, seed)[-1]
        return _in_turn(first, seed)[:count].combine_chunks()

    def shards(self, residues: int) -> list[range]:
        """Yield the sequences in shards of about so many residues each."""
        cuts, rows, total = [0], 0, 0
        for batch in self.layer.new_sequences():
            before = total + np.cumsum(np.append(0, pc.binary_length(batch["sequence"]).to_numpy()))
            cuts += (rows + 1 + np.flatnonzero(np.diff(before // residues))).tolist()
            rows, total = rows + len(batch), int(before[-1])
        return [range(start, stop) for start, stop in zip(cuts, [*cuts[1:], rows], strict=True) if start < stop]


def drawing_turns(
    sequences: pa.Table | pa.RecordBatch, seed: int, purpose: str = "draw"
) -> np.typing.NDArray[np.uint64]:
    return random_words(key_of(purpose, seed), sequences["hi"].to_numpy())


def _in_turn(sequences: pa.Table, seed: int) -> pa.Table:
    return sequences.take(np.argsort(drawing_turns(sequences, seed), kind="stable"))


SETS = ("train", "valid", "test")

# This table has the sequences that were drawn.
DRAWN = pa.schema(
    [
        *SEQUENCES,
        # This is "valid" or "test", or null for a sequence that is only part of the sample.
        ("held_in", pa.string()),
        # This says that it is from the user's own test set, and not from the input.
        ("is_given", pa.bool_()),
        # This says that it is part of a uniform sample of the input.
        ("is_sampled", pa.bool_()),
        # This numbers the groups of linked sequences within its set.
        ("group", pa.int64()),
        # This is null if the sequence has yet to be searched against the input.
        ("has_homolog", pa.bool_()),
    ]
)


@dataclass(frozen=True)
class Split:
    root: Path
    settings: SplitSettings
    source: Collection
    given_test: Collection | None = None

    @property
    def folder(self) -> Path:
        given = self.given_test.layer.name if self.given_test else None
        return self.root / fingerprint(self.source.layer.name, given, self.settings.deciding())

    @property
    def drawn_file(self) -> Path:
        return self.folder / "drawn.parquet"

    def drawn(self) -> pa.Table:
        return read_stored(self.drawn_file).combine_chunks()

    def tools(self) -> dict[str, str]:
        """The versions of the programs that chose the held-out sets."""
        return dict(
            from_text("split", pq.read_schema(checked(self.drawn_file)).metadata[b"plmflow"], self.drawn_file)["tools"]
        )

    def quotas(self) -> dict[str, int]:
        """Return how many sequences to draw for each held-out set."""
        sizes = {"valid": self.settings.valid, "test": 0 if self.given_test else self.settings.test}
        records = self.source.layer.records
        return {name: max(1, round(size * records)) if 0 < size < 1 else int(size) for name, size in sizes.items()}
