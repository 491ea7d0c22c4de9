"""What the releases and the validation set hold."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from plmflow.figures.drawing.canvas import COLUMN, PAGE, in_thousands, label_years, legend, panels, short, wrapped
from plmflow.figures.drawing.style import BLACK, BLUE, GREEN, GREY, PINK, SKY, VERMILION, Style, in_order
from plmflow.figures.table import Table

_MOST_LINEAGES = 36
_BANDS = {"exact": "Present exactly", "any": "Any relative"}
_TEST_SETS = {"proteingym": "ProteinGym", "peer": "PEER", "dgeb": "DGEB", "validation": "Validation set"}


def churn(table: Table, style: Style) -> Figure:
    figure, (axes,) = panels(1, 1, 1.8, COLUMN)
    for column, colour, shift in (("added", BLUE, -0.2), ("removed", VERMILION, 0.2)):
        places = [index + shift for index in range(len(table))]
        axes.bar(places, table.numbers(column), 0.4, color=colour, label=column.capitalize())
    label_years(axes, table.texts("year"), 2.8)
    in_thousands(axes.yaxis)
    axes.set_ylabel("Records")
    legend(figure)
    return figure


def quantiles(table: Table, style: Style) -> Figure:
    figure, all_axes = panels(len(table.distinct("statistic")), 4, 1.7)
    colours = dict(zip(years := table.distinct("year"), in_order(len(years)), strict=True))
    for axes, (name, rows) in zip(all_axes, table.by("statistic"), strict=True):
        for year, line in rows.by("year"):
            axes.plot(line.numbers("first_value"), line.numbers("value"), color=colours[year], label=f" {year}")
        ends = min(rows.numbers("first_value")), max(rows.numbers("first_value"))
        axes.plot(ends, ends, color=BLACK, linestyle="--", linewidth=0.6, label="No change")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set(major_locator=MaxNLocator(3), major_formatter=FuncFormatter(lambda value, _: short(value)))
        axes.set(title=wrapped(name, 24), xlabel=f"Quantile in {table.text('first_year')}", ylabel="Quantile later")
    legend(figure)
    return figure


def lineages(table: Table, style: Style) -> Figure:
    """A group is never larger than its parent, so the largest ones form a tree."""
    order = sorted(
        range(len(table)), key=lambda index: (table.rows[index]["level"] != "0", -float(table.rows[index]["proteins"]))
    )
    rows = Table([table.rows[index] for index in sorted(order[:_MOST_LINEAGES])])
    colours = dict(zip(rows.distinct("domain"), [BLUE, GREEN, PINK, SKY], strict=False)) | {"no lineage": GREY}
    figure, (axes,) = panels(1, 1, 0.15 * len(rows) + 0.2, COLUMN)
    for place, row in enumerate(rows.rows):
        level, count = int(row["level"]), int(row["proteins"])
        bars = axes.barh(place, count, color=colours.get(row["domain"], GREY), alpha=0.75**level)
        axes.bar_label(bars, [f"{count:,}"], padding=2, fontsize=6.5)
    names = ["   " * int(row["level"]) + row["name"][:30] for row in rows.rows]
    axes.set_yticks(range(len(rows)), names, ha="left", fontsize=6.5)
    axes.tick_params(
        "y",
        length=0,
        pad=max(label.get_window_extent().width for label in axes.get_yticklabels()) * 72 / figure.dpi + 4,
    )
    axes.set(xscale="log", xlim=(0.7, 4 * max(rows.numbers("proteins"))), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: short(value)), minor_locator=NullLocator())
    axes.set_xlabel("Validation proteins")
    return figure


def similarity(table: Table, style: Style) -> Figure:
    figure, (axes,) = panels(1, 1, 1.5, COLUMN)
    axes.bar(table.numbers("percent_identity"), table.numbers("pairs"), 1, align="edge", color=BLUE)
    in_thousands(axes.yaxis)
    axes.set(xlim=(0, 101), xlabel="Identity in a global alignment (%)", ylabel="Sampled pairs of\nvalidation proteins")
    return figure


def exposure(table: Table, style: Style) -> Figure:
    count = len(table.distinct("test_set"))
    bands = table.distinct("band")
    figure, all_axes = panels(count, 4, 1.9, COLUMN if count == 1 else PAGE, shared=True)
    for axes, (name, rows) in zip(all_axes, table.by("test_set"), strict=True):
        # Each marker is smaller than the last, so that bands which coincide all show.
        for band, colour, size in zip(bands, in_order(len(bands)), (7.5, 6.2, 4.8, 3.4, 2), strict=False):
            line = rows.where(band=band)
            label = _BANDS.get(band, f"A relative at \N{GREATER-THAN OR EQUAL TO}{band}%")
            places = [style.years.index(year) for year in line.texts("year")]
            axes.plot(
                places, line.numbers("share"), color=colour, marker="o", markersize=size, label=label, clip_on=False
            )
        label_years(axes, style.years, min(2.7, PAGE / min(count, 4) - 0.65))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        title = f"{wrapped(_TEST_SETS.get(name, name), 22)}\n{int(rows.number('proteins')):,} proteins"
        axes.set(title=title, ylim=(0, 1.03), ylabel="Exposed by then")
    legend(figure)
    return figure
