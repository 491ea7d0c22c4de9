"""UMAP layouts of embeddings. Their axes have no units."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.spatial import KDTree

from plmflow.figures.drawing.canvas import COLUMN, page, panels, wrapped
from plmflow.figures.drawing.style import BLUE, VERMILION, Style
from plmflow.figures.names import shown
from plmflow.figures.table import Table

_NEIGHBOURS = 15
_YEARS_IN_A_ROW = 5
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.3, 1, 256)))


def release_map(table: Table, style: Style) -> Figure:
    figure, (axes,) = panels(1, 1, 2.4, COLUMN)
    _shaded(axes, table, _density(table))
    axes.set_title(wrapped(f"All releases, embedded by {shown(table.text('model'))}", 48))
    _explain_shades(figure, [axes], "Local density (rank)")
    return figure


def churn_map(table: Table, style: Style) -> Figure:
    years = table.distinct("year")
    blocks = -(-len(years) // _YEARS_IN_A_ROW)
    columns = -(-len(years) // blocks)
    figure = page(max(COLUMN, 1.4 * columns), 2.8 * blocks + 0.3)
    grid = figure.add_gridspec(2 * blocks, columns)
    for number, year in enumerate(years):
        for row, (name, what, colour) in enumerate((("added", "Added", BLUE), ("forget", "Removed", VERMILION))):
            axes = figure.add_subplot(grid[2 * (number // columns) + row, number % columns])
            points = table.where(year=year, set=name)
            for rows, shade in ((table, "#E6E6E6"), (points, colour)):
                axes.scatter(rows.numbers("x"), rows.numbers("y"), _dot(table), shade, linewidths=0, rasterized=True)
            _bare(axes)
            axes.set_title(wrapped(f"{what} in {year}", 20))
    return figure


def method_maps(table: Table, style: Style) -> Figure:
    """A protein keeps its shade in every panel, so one can see where the dense parts go."""
    models = table.distinct("model")
    base = "single_year" if "single_year" in models else models[0]
    figure, all_axes = panels(len(models), 4, 1.75)
    density = _density(table.where(model=base))
    for axes, (name, rows) in zip(all_axes, table.by("model"), strict=True):
        _shaded(axes, rows, density)
        spearman = f", PG {rows.number('spearman'):.3f}" if rows.text("spearman") else ""
        axes.set_title(f"{wrapped(shown(name), 22)}\nPPL {rows.number('perplexity'):.2f}{spearman}")
    _explain_shades(figure, all_axes, wrapped(f"Density in {shown(base)} (rank)", 30))
    return figure


def _density(table: Table) -> NDArray[np.float64]:
    """Each point's rank, from 0 to 1, by how near its neighbours are."""
    points = np.column_stack([table.numbers("x"), table.numbers("y")])
    reach = KDTree(points).query(points, [min(_NEIGHBOURS, len(points))])[0][:, 0]
    return np.argsort(np.argsort(-reach, kind="stable")) / max(1, len(points) - 1)


def _shaded(axes: Axes, table: Table, density: NDArray[np.float64]) -> None:
    order = np.argsort(density)
    x, y = (np.array(table.numbers(column))[order] for column in "xy")
    axes.scatter(x, y, _dot(table), density[order], cmap=_SHADES, vmin=0, vmax=1, linewidths=0, rasterized=True)
    _bare(axes)


def _explain_shades(figure: Figure, all_axes: list[Axes], label: str) -> None:
    figure.colorbar(all_axes[0].collections[0], ax=all_axes, label=label, shrink=0.7, aspect=30, ticks=[0, 1])


def _dot(table: Table) -> float:
    return float(np.clip(6000 / len(table), 0.5, 5))


def _bare(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[], xlabel="UMAP 1", ylabel="UMAP 2")
