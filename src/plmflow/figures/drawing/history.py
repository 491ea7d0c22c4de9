"""Drawing what the releases and the validation set hold, and the UMAP layouts of their embeddings."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter
from numpy.typing import NDArray
from scipy.spatial import KDTree

from plmflow.figures.drawing import canvas
from plmflow.figures.drawing.canvas import Style
from plmflow.figures.names import shown
from plmflow.figures.table import Table

_MOST_LINEAGES = 36
_BANDS = {"exact": "Present exactly", "any": "Any relative"}
_TEST_SETS = {"proteingym": "ProteinGym", "peer": "PEER", "dgeb": "DGEB", "validation": "Validation set"}


def churn(table: Table, style: Style) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 1.8, canvas.COLUMN)
    for column, colour, shift in (("added", canvas.BLUE, -0.2), ("removed", canvas.VERMILION, 0.2)):
        places = [index + shift for index in range(len(table))]
        axes.bar(places, table.numbers(column), 0.4, color=colour, label=column.capitalize())
    canvas.label_years(axes, table.texts("year"), 2.8)
    canvas.in_thousands(axes.yaxis)
    axes.set_ylabel("Records")
    canvas.legend(figure)
    return figure


def quantiles(table: Table, style: Style) -> Figure:
    figure, all_axes = canvas.panels(len(table.distinct("statistic")), 4, 1.7)
    colours = dict(zip(years := table.distinct("year"), canvas.in_order(len(years)), strict=True))
    for axes, (name, rows) in zip(all_axes, table.by("statistic"), strict=True):
        for year, line in rows.by("year"):
            axes.plot(line.numbers("first_value"), line.numbers("value"), color=colours[year], label=f" {year}")
        ends = min(rows.numbers("first_value")), max(rows.numbers("first_value"))
        axes.plot(ends, ends, color=canvas.BLACK, linestyle="--", linewidth=0.6, label="No change")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_locator=MaxNLocator(3), major_formatter=FuncFormatter(lambda value, _: canvas.short(value)))
        axes.set(
            title=canvas.wrapped(name, 24), xlabel=f"Quantile in {table.text('first_year')}", ylabel="Quantile later"
        )
    canvas.legend(figure)
    return figure


def lineages(table: Table, style: Style) -> Figure:
    """Draw the largest groups. They form a tree, since a group is never larger than its parent."""
    order = sorted(
        range(len(table)), key=lambda index: (table.rows[index]["level"] != "0", -float(table.rows[index]["proteins"]))
    )
    rows = Table([table.rows[index] for index in sorted(order[:_MOST_LINEAGES])])
    colours = dict(zip(rows.distinct("domain"), [canvas.BLUE, canvas.GREEN, canvas.PINK, canvas.SKY], strict=False)) | {
        "no lineage": canvas.GREY
    }
    figure, (axes,) = canvas.panels(1, 1, 0.15 * len(rows) + 0.2, canvas.COLUMN)
    for place, row in enumerate(rows.rows):
        level, count = int(row["level"]), int(row["proteins"])
        bars = axes.barh(place, count, color=colours.get(row["domain"], canvas.GREY), alpha=0.75**level)
        axes.bar_label(bars, [f"{count:,}"], padding=2, fontsize=6.5)
    names = ["   " * int(row["level"]) + row["name"][:30] for row in rows.rows]
    axes.set_yticks(range(len(rows)), names, ha="left", fontsize=6.5)
    axes.tick_params(
        "y",
        length=0,
        pad=max(label.get_window_extent().width for label in axes.get_yticklabels()) * 72 / figure.dpi + 4,
    )
    axes.set(xscale="log", xlim=(0.7, 4 * max(rows.numbers("proteins"))), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: canvas.short(value)), minor_locator=NullLocator())
    axes.set_xlabel("Validation proteins")
    return figure


def similarity(table: Table, style: Style) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 1.5, canvas.COLUMN)
    axes.bar(table.numbers("percent_identity"), table.numbers("pairs"), 1, align="edge", color=canvas.BLUE)
    canvas.in_thousands(axes.yaxis)
    axes.set(xlim=(0, 101), xlabel="Identity in a global alignment (%)", ylabel="Sampled pairs of\nvalidation proteins")
    return figure


def exposure(table: Table, style: Style) -> Figure:
    count = len(table.distinct("test_set"))
    bands = table.distinct("band")
    figure, all_axes = canvas.panels(count, 4, 1.9, canvas.COLUMN if count == 1 else canvas.PAGE, shared=True)
    for axes, (name, rows) in zip(all_axes, table.by("test_set"), strict=True):
        # Each marker is smaller than the last, so that bands which coincide all show.
        for band, colour, size in zip(bands, canvas.in_order(len(bands)), (7.5, 6.2, 4.8, 3.4, 2), strict=False):
            line = rows.where(band=band)
            label = _BANDS.get(band, f"A relative at \N{GREATER-THAN OR EQUAL TO}{band}%")
            places = [style.years.index(year) for year in line.texts("year")]
            axes.plot(
                places, line.numbers("share"), color=colour, marker="o", markersize=size, label=label, clip_on=False
            )
        canvas.label_years(axes, style.years, min(2.7, canvas.PAGE / min(count, 4) - 0.65))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        title = f"{canvas.wrapped(_TEST_SETS.get(name, name), 22)}\n{int(rows.number('proteins')):,} proteins"
        axes.set(title=title, ylim=(0, 1.03), ylabel="Exposed by then")
    canvas.legend(figure)
    return figure


_NEIGHBOURS = 15
_YEARS_IN_A_ROW = 5
_SHADES = ListedColormap(colormaps["Blues"](np.linspace(0.3, 1, 256)))


def release_map(table: Table, style: Style) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 2.4, canvas.COLUMN)
    _shaded(axes, table, _density(table))
    axes.set_title(canvas.wrapped(f"All releases, embedded by {shown(table.text('model'))}", 48))
    _explain_shades(figure, [axes], "Local density (rank)")
    return figure


def churn_map(table: Table, style: Style) -> Figure:
    years = table.distinct("year")
    blocks = -(-len(years) // _YEARS_IN_A_ROW)
    columns = -(-len(years) // blocks)
    figure = canvas.page(max(canvas.COLUMN, 1.4 * columns), 2.8 * blocks + 0.3)
    grid = figure.add_gridspec(2 * blocks, columns)
    for number, year in enumerate(years):
        for row, (name, what, colour) in enumerate(
            (("added", "Added", canvas.BLUE), ("forget", "Removed", canvas.VERMILION))
        ):
            axes = figure.add_subplot(grid[2 * (number // columns) + row, number % columns])
            points = table.where(year=year, set=name)
            for rows, shade in ((table, "#E6E6E6"), (points, colour)):
                axes.scatter(rows.numbers("x"), rows.numbers("y"), _dot(table), shade, linewidths=0, rasterized=True)
            _bare(axes)
            axes.set_title(canvas.wrapped(f"{what} in {year}", 20))
    return figure


def method_maps(table: Table, style: Style) -> Figure:
    """Draw each model's map. A protein keeps its shade in every panel, to show where the dense parts go."""
    models = table.distinct("model")
    base = "single_year" if "single_year" in models else models[0]
    figure, all_axes = canvas.panels(len(models), 4, 1.75)
    density = _density(table.where(model=base))
    for axes, (name, rows) in zip(all_axes, table.by("model"), strict=True):
        _shaded(axes, rows, density)
        spearman = f", PG {rows.number('spearman'):.3f}" if rows.text("spearman") else ""
        axes.set_title(f"{canvas.wrapped(shown(name), 22)}\nPPL {rows.number('perplexity'):.2f}{spearman}")
    _explain_shades(figure, all_axes, canvas.wrapped(f"Density in {shown(base)} (rank)", 30))
    return figure


def _density(table: Table) -> NDArray[np.float64]:
    """Rank each point, from 0 to 1, by how near its neighbours are."""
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
