"""Drawing the comparisons of methods, and CoPeP's side experiments."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from plmflow.figures.drawing import canvas
from plmflow.figures.drawing.canvas import Style
from plmflow.figures.names import shown
from plmflow.figures.table import Table

_SPEARMAN = "ProteinGym Spearman"
_BENCHMARKS = {"peer": "PEER", "dgeb": "DGEB"}


def perplexity(table: Table, style: Style) -> Figure:
    return _one_panel(table, style, "Validation perplexity")


def spearman(table: Table, style: Style) -> Figure:
    return _one_panel(table, style, _SPEARMAN)


def best_of_each_year(table: Table, style: Style) -> Figure:
    return _one_panel(table, style, f"Best {_SPEARMAN}")


def _one_panel(table: Table, style: Style, label: str) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 2.2, canvas.COLUMN)
    _by_year(axes, table, style, 2.7)
    # The baseline is left out if it lies far above the models, since it would flatten their lines.
    if (baseline := table.number("baseline")) <= 1.1 * max(table.numbers("value")):
        axes.axhline(baseline, color=canvas.GREY, linestyle=":", linewidth=0.8, label="Best without context")
    axes.set_ylabel(label + _interval_note(table))
    canvas.legend(figure)
    return figure


def _interval_note(table: Table) -> str:
    return f"\n(mean of {table.text('seeds')} seeds, 95% interval)" if table.distinct("low") else ""


def _by_year(axes: Axes, table: Table, style: Style, inches: float) -> None:
    own = [(name, rows) for name, rows in table.by("method") if rows.text("year")]
    for number, (name, rows) in enumerate(own):
        # Intervals would otherwise hide one another.
        shift = 0.4 * (number - (len(own) - 1) / 2) / len(own) if table.distinct("low") else 0
        places = [style.years.index(year) + shift for year in rows.texts("year")]
        lone: canvas.Look = {"markersize": 6, "linestyle": "none"} if len(rows) == 1 else {}
        axes.plot(places, rows.numbers("value"), label=f" {shown(name)}", **style.of(name), **lone)
        if spread := canvas.margins(rows):
            axes.errorbar(places, rows.numbers("value"), spread, fmt="none", ecolor=style.colour(name), linewidth=0.6)
    _references(axes, table)
    canvas.label_years(axes, style.years, inches)
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _references(axes: Axes, table: Table) -> None:
    for number, (name, rows) in enumerate(table.where(year="").by("method")):
        dashes = ("--", ":", "-.")[number % 3]
        axes.axhline(rows.number("value"), color=canvas.BLACK, linestyle=dashes, linewidth=0.8, label=f" {name}")


def win_rates(table: Table, style: Style) -> Figure:
    figure, all_axes = canvas.panels(
        len(names := table.distinct("benchmark")), 2, 2.1, canvas.COLUMN if len(names) == 1 else canvas.PAGE
    )
    for axes, (name, rows) in zip(all_axes, table.by("benchmark"), strict=True):
        _by_year(axes, rows, style, 2.8)
        axes.set(title=_BENCHMARKS[name], ylabel="Win rate against all checkpoints")
    canvas.legend(figure)
    return figure


def tasks(table: Table, style: Style) -> Figure:
    figure, all_axes = canvas.panels(len(table.distinct("task")), 4, 1.65)
    for axes, (name, rows) in zip(all_axes, table.by("task"), strict=True):
        _by_year(axes, rows, style, 1.1)
        direction = "" if rows.text("higher_is_better") == "yes" else " (lower is better)"
        axes.set(
            title=canvas.wrapped(name.replace("_", " "), 18), ylabel=rows.text("metric").replace("_", " ") + direction
        )
    canvas.legend(figure)
    return figure


def trajectories(table: Table, style: Style) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 2.3)
    for name, rows in table.by("method"):
        for _, task in rows.by("year"):
            axes.plot(task.numbers("position"), task.numbers("value"), label=f" {shown(name)}", **style.of(name))
    _references(axes, table)
    canvas.in_thousands(axes.xaxis, 10)
    axes.set(xlabel="Steps of a continual model (a line for each release)", ylabel=_SPEARMAN)
    canvas.legend(figure)
    return figure


def distributions(table: Table, style: Style) -> Figure:
    own = {
        name: [v for v in rows.numbers("value") if not math.isnan(v)]
        for name, rows in table.by("method")
        if rows.text("year")
    }
    figure, (axes,) = canvas.panels(1, 1, 0.3 + 0.22 * len(own), canvas.COLUMN)
    for place, (name, values) in enumerate(own.items()):
        line = {"color": style.colour(name)}
        parts: canvas.Look = {f"{part}props": line for part in ("box", "whisker", "cap", "median")}
        axes.boxplot(values, positions=[place], widths=0.6, orientation="horizontal", showfliers=False, **parts)
        axes.plot(values, [place] * len(values), linestyle="none", markersize=2, alpha=0.6, **style.of(name))
    for name, rows in table.where(year="").by("method"):
        axes.axvline(rows.number("value"), color=canvas.BLACK, linestyle="--", linewidth=0.8, label=f" {name}")
    axes.set_yticks(range(len(own)), [canvas.wrapped(shown(name), 22) for name in own])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel=f"{_SPEARMAN} of snapshots", ylim=(len(own) - 0.5, -0.5))
    canvas.legend(figure)
    return figure


def perplexity_by_lineage(table: Table, style: Style) -> Figure:
    figure, all_axes = canvas.panels(len(table.distinct("method")), 4, 1.7, shared=True)
    domains = dict(
        zip(
            table.where(depth="1").distinct("group"), [canvas.BLUE, canvas.GREEN, canvas.PINK, canvas.SKY], strict=False
        )
    )
    largest = max(table.numbers("proteins"))
    for axes, (name, rows) in zip(all_axes, table.by("method"), strict=True):
        for group, line in rows.by("group"):
            share = math.sqrt(line.number("proteins") / largest)
            look: canvas.Look = {
                "color": canvas.GREY,
                "alpha": 0.15 + 0.7 * share,
                "linewidth": 0.3 + 1.2 * share,
                "zorder": 1,
            }
            look |= {"label": "Lower ranks, darker if larger"}
            if group == "all" or group in domains:
                look = {
                    "color": domains.get(group, canvas.ORANGE),
                    "label": f" {'All proteins' if group == 'all' else group}",
                }
                look["zorder"] = 3 if group == "all" else 2
            places = [style.years.index(year) for year in line.texts("year")]
            axes.plot(places, line.numbers("value"), marker="." if len(places) == 1 else "", **look)
        canvas.label_years(axes, style.years, 1.1)
        axes.set(title=canvas.wrapped(shown(name), 22), ylabel="Perplexity")
    canvas.legend(figure)
    return figure


def intersections(table: Table, style: Style) -> Figure:
    figure, (accuracy, size) = canvas.panels(2, 2, 0.6 + 0.32 * len(table.distinct("first")))

    def with_margin(cell: Table) -> str:
        margin = f"\n\N{PLUS-MINUS SIGN}{cell.number('high') - cell.number('value'):.3f}" if cell.text("high") else ""
        return f"{cell.number('value'):.3f}{margin}"

    _grid(accuracy, table, "value", with_margin)
    _grid(size, table, "sequences", lambda cell: canvas.short(cell.number("sequences")))
    accuracy.set_title("Validation accuracy")
    size.set_title("Training sequences")
    return figure


def _grid(axes: Axes, table: Table, column: str, written: Callable[[Table], str]) -> None:
    years = table.distinct("first")
    cells = {(i, j): table.where(first=a, second=b) for i, a in enumerate(years) for j, b in enumerate(years) if i <= j}
    values = np.full((len(years), len(years)), np.nan)
    for place, cell in cells.items():
        values[place] = cell.number(column)
    axes.imshow(values, cmap="cividis", aspect="auto")
    light = 0.4 * np.nanmin(values) + 0.6 * np.nanmax(values)
    for (i, j), cell in cells.items():
        axes.text(j, i, written(cell), ha="center", va="center", color="black" if values[i, j] > light else "white")
    axes.set_xticks(range(len(years)), years)
    axes.set_yticks(range(len(years)), years)
    axes.set(xlabel="Later release (the diagonal is a whole release)", ylabel="Earlier release")


def large_model(table: Table, style: Style) -> Figure:
    rows = Table(sorted(table.rows, key=lambda row: row["first"] != row["second"]))
    names = ["\n\N{INTERSECTION} ".join(dict.fromkeys([row["first"], row["second"]])) for row in rows.rows]
    figure, (axes,) = canvas.panels(1, 1, 1.6, canvas.COLUMN)
    axes.errorbar(
        range(len(rows)), rows.numbers("value"), canvas.margins(rows), fmt="o", color=canvas.BLUE, markersize=5
    )
    for place, value in enumerate(rows.numbers("value")):
        axes.annotate(f"{value:.4f}", (place, value), xytext=(6, 0), textcoords="offset points", va="center")
    axes.set_xticks(range(len(rows)), names)
    axes.margins(y=0.15)
    axes.set(xlim=(-0.4, len(rows) - 0.3), xlabel="The larger model's training data", ylabel="Validation accuracy")
    return figure


def schedules(table: Table, style: Style) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 1.8, canvas.COLUMN)
    for (name, rows), colour, marker in zip(table.by("schedule"), (canvas.BLUE, canvas.VERMILION), "os", strict=True):
        axes.plot(
            rows.numbers("step"), rows.numbers("value"), color=colour, marker=marker, markersize=2.5, label=shown(name)
        )
    canvas.in_thousands(axes.xaxis)
    axes.set(xlabel="Step", ylabel="Validation perplexity")
    canvas.legend(figure)
    return figure
