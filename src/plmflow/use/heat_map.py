"""The picture of all single substitutions' scores."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from plmflow.benchmarks.mutants import Mutant
from plmflow.core.atomic import replacing

# Similar residues are neighbours: charged, polar, small, aliphatic, aromatic.
_ROWS = "KRHDENQSTCGPAVILMFYW"
_BAND = 100
_INCH = 0.11


def draw_heat_map(path: Path, sequence: str, scored: Iterable[tuple[Mutant, float]], offset: int, title: str) -> None:
    """Draw the positions in bands of a hundred, with a dot on each wild-type residue."""
    grid = np.array([[0 if new == old else np.nan for old in sequence] for new in _ROWS], float)
    is_wild_type = grid == 0
    for mutant, score in scored:
        grid[_ROWS.index(mutant.residues), mutant.positions[0] - 1] = score
    limit, starts = max(float(np.nanmax(np.abs(grid))), 1e-6), range(0, len(sequence), _BAND)
    width = min(len(sequence), _BAND)
    figure = Figure((max(6, width * _INCH + 1.8), 3.1 * len(starts) + 0.5), layout="constrained")
    bands = figure.subplots(len(starts), squeeze=False)[:, 0]
    for axes, start in zip(bands, starts, strict=True):
        part, first = slice(start, start + _BAND), start + 1 + offset
        numbers = first + np.arange(len(sequence[part]))
        extent = (first - 0.5, numbers[-1] + 0.5, len(_ROWS) - 0.5, -0.5)
        image = axes.imshow(grid[:, part], "RdBu", aspect="auto", vmin=-limit, vmax=limit, extent=extent)
        rows, columns = np.nonzero(is_wild_type[:, part])
        axes.plot(first + columns, rows, "k.", markersize=3)
        axes.set_xlim(first - 0.5, first + width - 0.5)
        axes.set_xticks(numbers[numbers % 10 == 0] if width >= 20 else numbers)
        axes.set_yticks(range(len(_ROWS)), list(_ROWS), fontsize=7)
        axes.set_ylabel("new residue")
        axes.spines[:].set_visible(False)
        above = axes.secondary_xaxis("top")
        above.set_ticks(numbers, list(sequence[part]), fontsize=7)
        above.tick_params(length=0)
        above.spines[:].set_visible(False)
    bands[-1].set_xlabel("position")
    figure.colorbar(image, ax=bands[0], label="log p(new) \N{MINUS SIGN} log p(wild type)", pad=0.01)
    figure.suptitle(title, parse_math=False)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=150)
