"""A figure's TSV. It is all that a drawing sees, so what is drawn is what is published beside it."""

import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plmflow.core.atomic import replacing

Row = Mapping[str, object]

# A spreadsheet runs a cell that starts so, unless a quote comes first.
_FORMULA_MARKS = ("=", "+", "-", "@", "'")


def write_tsv(path: Path, rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerows([map(_cell, columns), *([_cell(row.get(column)) for column in columns] for row in rows)])


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return ("'" if value.startswith(_FORMULA_MARKS) else "") + " ".join(value.split())
    return "" if value is None else str(value)


@dataclass(frozen=True)
class Table:
    """Cells stay text until they are asked for as numbers, since a year may be 2015_12."""

    rows: list[dict[str, str]]

    @classmethod
    def read(cls, path: Path) -> "Table":
        with path.open(encoding="utf-8", newline="") as file:
            columns, *lines = ([cell.removeprefix("'") for cell in line] for line in csv.reader(file, delimiter="\t"))
        return cls([dict(zip(columns, line, strict=True)) for line in lines])

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, **cells: str) -> "Table":
        return Table([row for row in self.rows if all(row.get(name) == cell for name, cell in cells.items())])

    def texts(self, column: str) -> list[str]:
        return [row.get(column, "") for row in self.rows]

    def text(self, column: str) -> str:
        return self.rows[0].get(column, "")

    def numbers(self, column: str) -> list[float]:
        return [float(cell) if cell else math.nan for cell in self.texts(column)]

    def number(self, column: str) -> float:
        return float(self.text(column) or "nan")

    def distinct(self, column: str) -> list[str]:
        return list(dict.fromkeys(filter(None, self.texts(column))))

    def by(self, column: str) -> Iterator[tuple[str, "Table"]]:
        return ((cell, self.where(**{column: cell})) for cell in self.distinct(column))

    def caveats(self) -> list[str]:
        """What anyone who sees a figure or a table must be told."""
        marks = {
            "SIMULATED DATA": "yes" in self.texts("simulated"),
            "PARTIAL BENCHMARK": "no" in self.texts("complete"),
        }
        marks["FIRST SEED ONLY"] = "yes" in self.texts("first_seed_only")
        return [mark for mark, applies in marks.items() if applies]
