"""A split in the making: its inputs, its settings and the folder that its steps fill."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core.arrow import SEQUENCES
from plmflow.core.checksums import checked
from plmflow.core.documents import from_text
from plmflow.core.fingerprint import fingerprint
from plmflow.core.parquet import read_stored
from plmflow.splits.collection import Collection
from plmflow.splits.config import SplitSettings

SETS = ("train", "valid", "test")

# The sequences that were drawn.
DRAWN = pa.schema(
    [
        *SEQUENCES,
        # "valid", "test", or null for one that is only part of the sample.
        ("held_in", pa.string()),
        # From the user's own test set, not from the input.
        ("is_given", pa.bool_()),
        # Part of a uniform sample of the input.
        ("is_sampled", pa.bool_()),
        # Of linked sequences within its set.
        ("group", pa.int64()),
        # Null if it has yet to be searched against the input.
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
        """How many sequences to draw for each held-out set."""
        sizes = {"valid": self.settings.valid, "test": 0 if self.given_test else self.settings.test}
        records = self.source.layer.records
        return {name: max(1, round(size * records)) if 0 < size < 1 else int(size) for name, size in sizes.items()}
