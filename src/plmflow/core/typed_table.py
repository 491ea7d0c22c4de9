"""Short tables that people type, such as the releases. Unlike in a `Sheet`, spaces may part the columns."""

import csv
import io
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from plmflow.core.errors import InputError, suggest
from plmflow.core.text import read_typed_text


def read_table(path: Path, required: Sequence[str], optional: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and its cells that are not empty. Titles, comments and blank rows are skipped."""
    lines = read_typed_text(path).split("\n")
    header_index, delimiter, columns = _find_header(path, lines, required)
    _check_columns(f"{path}, line {header_index + 1}", columns, required, optional)
    for number, line in enumerate(lines[header_index + 1 :], start=header_index + 2):
        place = f"{path}, line {number}"
        cells = _split(line, delimiter, len(columns))
        if not any(cells) or cells[0].startswith("#"):
            continue
        if any(cell and (index >= len(columns) or not columns[index]) for index, cell in enumerate(cells)):
            raise InputError(
                place,
                "a value lies under no column name",
                f"Keep to the columns {', '.join(filter(None, columns))}.",
            )
        named = zip(columns, cells, strict=False)
        yield place, {column: cell for column, cell in named if cell and column in (*required, *optional)}


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    for index, line in enumerate(lines):
        for delimiter in "\t,; ":
            if delimiter in line:
                columns = [cell.lower() for cell in _split(line, delimiter, len(line))]
                if not columns[0].startswith("#") and len(set(columns) & set(required)) >= 2:
                    return index, delimiter, columns
    raise InputError(path, "it has no header line", f"Start it with the columns {', '.join(required)}.")


def _check_columns(place: str, columns: list[str], required: Sequence[str], optional: Sequence[str]) -> None:
    for column in filter(None, columns):
        # A column of the user's own is let be; one that looks like a slip is not.
        if column not in [*required, *optional] and get_close_matches(column, [*required, *optional], cutoff=0.75):
            raise InputError(place, f"there is no column '{column}'", suggest(column, [*required, *optional]))
        if columns.count(column) > 1:
            raise InputError(place, f"the column '{column}' appears twice", "Keep one.")
    for column in required:
        if column not in columns:
            raise InputError(place, f"the column '{column}' is missing", "Add it to the header.")


def _split(line: str, delimiter: str, most_cells: int) -> list[str]:
    if delimiter == " " or delimiter not in line:
        # Many editors turn the tab key into spaces.
        return [cell.strip().strip('"') for cell in line.split(maxsplit=most_cells - 1)] or [""]
    cells = next(csv.reader(io.StringIO(line), delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
