"""The size, the colours and the labels that every figure shares."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from plmflow.core.atomic import replacing
from plmflow.core.errors import InputError, first_line
from plmflow.figures.table import Table

# These are Okabe and Ito's palette and then Paul Tol's muted one. Both hold up under colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PINK, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#8C8C8C", "#000000"
_SPARE = ("#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#117733", "#CC6677")

# A look is a set of keyword arguments for matplotlib.
Look = dict[str, Any]

_FIXED = {
    "continual": (BLUE, "o"),
    "replay": (VERMILION, "s"),
    "shrink_perturb": (GREEN, "^"),
    "hare_tortoise": (ORANGE, "D"),
    "gradient_ascent": (PINK, "v"),
    "random_labels": (SKY, "P"),
    "single_year": (GREY, "X"),
    "joint": (BLACK, "*"),
    "first_year": ("#661100", "h"),
    "clean": (BLUE, "o"),
    "leaky": (ORANGE, "s"),
    "leaky10x": (VERMILION, "^"),
    "ur50": (GREEN, "D"),
    "reference": (BLACK, "X"),
}


@dataclass(frozen=True)
class Style:
    years: Sequence[str] = ()
    own_names: Sequence[str] = ()
    """The config's methods and conditions. Their order decides the colours of the user's own."""
    colours: Mapping[str, str] = field(default_factory=dict)

    def of(self, name: str) -> Look:
        others = [other for other in dict.fromkeys([*self.own_names, name]) if other not in _FIXED]
        colour, marker = _FIXED.get(name) or (_SPARE[others.index(name) % len(_SPARE)], "<>pd"[others.index(name) % 4])
        return {"color": self.colours.get(name, colour), "marker": marker}

    def colour(self, name: str) -> str:
        return str(self.of(name)["color"])


def in_order(count: int) -> list[Any]:
    """Return colours for things that have an order, such as years."""
    return list(colormaps["viridis"](np.linspace(0, 0.85, count)))


Drawing = Callable[[Table, Style], Figure]

# Sizes are in inches.
COLUMN, PAGE = 3.4, 7.0


@contextmanager
def styled(own_style: Path | None = None) -> Iterator[None]:
    """Draw in plmflow's style, whatever the user's matplotlibrc says."""
    try:
        own = [matplotlib.rc_params_from_file(own_style, True, use_default_template=False)] if own_style else []
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            own_style, f"it is no matplotlib style ({first_line(error)})", "Correct figures.style."
        ) from None
    with matplotlib.style.context(["default", Path(__file__).with_name("plmflow.mplstyle"), *own]):  # type: ignore[list-item]
        yield


def drawn(drawing: Drawing, table: Table, style: Style) -> Figure:
    figure = drawing(table, style)
    if caveats := table.caveats():
        figure.suptitle(", ".join(caveats), color="#B00020", fontweight="bold", fontsize="medium")
    return figure


def save(figure: Figure, pdf: Path) -> None:
    # With no date in it, an unchanged figure is the same file.
    for path, metadata in ((pdf, {"CreationDate": None}), (pdf.with_suffix(".png"), {})):
        with replacing(path) as draft:
            figure.savefig(draft, format=path.suffix[1:], metadata=metadata)


def page(width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def panels(
    count: int, columns: int, height: float, width: float = PAGE, shared: bool = False
) -> tuple[Figure, list[Axes]]:
    """Make a figure with room for a legend below its panels. `height` is that of one row."""
    columns = max(1, min(columns, count))
    rows = max(1, math.ceil(count / columns))
    figure, axes = page(width, rows * height + 0.6), list[Axes]()
    for index in range(count):
        first = axes[0] if shared and axes else None
        axes.append(figure.add_subplot(rows, columns, index + 1, sharex=first, sharey=first))
    return figure, axes


def legend(figure: Figure) -> None:
    """Draw one legend for all the panels, in as many columns as fit."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= {wrapped(label.strip(), 36): handle for handle, label in zip(handles, labels, strict=True)}
    for columns in range(len(entries), 0, -1):
        made = figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)
        if columns == 1 or made.get_window_extent().width <= figure.bbox.width * 0.98:
            rows = math.ceil(len(entries) / columns)
            figure.set_figheight(figure.get_figheight() + 0.15 * (rows - 1))
            return
        made.remove()


def label_years(axes: Axes, years: Sequence[str], inches: float) -> None:
    """Label year i at x = i. The labels turn upright, and then thin out, as room runs short."""
    fits = len(years) * (0.065 * max(map(len, years)) + 0.08) <= inches
    every = 1 if fits else math.ceil(len(years) * 0.13 / inches)
    shown = range(len(years) - 1, -1, -every)
    axes.set_xticks(shown, [years[index] for index in shown], rotation=0 if fits else 90)
    axes.set(xlim=(-0.5, len(years) - 0.5), xlabel="Release")


def in_thousands(axis: Axis, most_ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(most_ticks, integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))


def short(value: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder="..."))


def margins(table: Table) -> list[list[float]] | None:
    """Return the margins for `errorbar`, if the table has intervals."""
    values = table.numbers("value")
    ends = [
        [abs(end - value) for end, value in zip(table.numbers(side), values, strict=True)] for side in ("low", "high")
    ]
    return ends if table.distinct("low") else None
