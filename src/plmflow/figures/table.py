"""A figure's table, as TSV and as LaTeX. A drawing sees only the TSV, so what is drawn is what is published."""

import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plmflow.core.atomic import replacing
from plmflow.figures.names import shown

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
    """A figure's TSV. Cells stay text until they are asked for as numbers, since a year may be 2015_12."""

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
        """List what anyone who sees the figure or the table must be told."""
        marks = {
            "SIMULATED DATA": "yes" in self.texts("simulated"),
            "PARTIAL BENCHMARK": "no" in self.texts("complete"),
        }
        marks["FIRST SEED ONLY"] = "yes" in self.texts("first_seed_only")
        return [mark for mark, applies in marks.items() if applies]


_NAMING = ("method", "set", "condition")
_HIDDEN = ("simulated", "complete")
# These columns are labels, although they may look like numbers.
_VERBATIM = ("year", "release", "date")
_ESCAPES = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
}


def as_latex(table: Table, caption: str) -> str:
    columns, *rows = for_reading(table)
    alignments = "".join(
        "r" if all(_is_number(cell) for cell in table.distinct(name)) else "l" for name in _shown_columns(table)
    )
    lines = [" & ".join(map(_escaped, row)) + r" \\" for row in (columns, *rows)]
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_escaped('. '.join([*table.caveats(), caption]))}}}",
            rf"\begin{{tabular}}{{{alignments}}}",
            *(r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def for_reading(table: Table) -> list[list[str]]:
    """Return the header and the rows, with names spelt out and numbers rounded."""
    columns = _shown_columns(table)
    header = [shown(name) if shown(name) != name else name.replace("_", " ").capitalize() for name in columns]
    return [header, *([_readable(name, row[name]) for name in columns] for row in table.rows)]


def _shown_columns(table: Table) -> list[str]:
    return [name for name in table.rows[0] if name not in _HIDDEN and table.distinct(name)]


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?(e-?\d+)?", cell))


def _readable(column: str, cell: str) -> str:
    if column in _NAMING:
        return shown(cell)
    if column in _VERBATIM or not _is_number(cell):
        return cell
    number = float(cell)
    return f"{int(cell):,}" if cell.isdigit() else f"{number:.3g}" if 0 < abs(number) < 0.1 else f"{number:.3f}"


def _escaped(text: str) -> str:
    return "".join(_ESCAPES.get(character, character) for character in text)
