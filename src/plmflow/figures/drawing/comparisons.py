"""Experiments or methods beside what they are compared with."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plmflow.figures.drawing.canvas import BLUE, GREY, Style, in_order, legend, panels, wrapped
from plmflow.figures.names import shown
from plmflow.figures.table import Table

# The TSV has every score, single tasks too.
_DRAWN = {
    "perplexity": "perplexity (lower is better)",
    "accuracy": "accuracy",
    "proteingym.spearman": "ProteinGym Spearman",
    "dgeb.mean": "DGEB mean",
}


def differences(table: Table, style: Style) -> Figure:
    """Draw a line for each model and year. The mark is hollow where the difference is within noise."""
    compared = Table([row for row in table.rows if row["against"]])
    scores = [score for score in _DRAWN if compared.where(score=score)]
    models = list(dict.fromkeys((row["experiment"], row["method"]) for row in compared.rows))
    years = [year for year in style.years if year in compared.texts("year")]
    colours = in_order(len(years)) if years[1:] else [BLUE]
    figure, all_axes = panels(len(scores), 4, max(1.0, len(models) * (0.14 + 0.07 * len(years))))
    for axes, score in zip(all_axes, scores, strict=True):
        axes.axvline(0, color=GREY, linewidth=0.6)
        for place, (experiment, method) in enumerate(models):
            rows = compared.where(score=score, experiment=experiment, method=method)
            if any(verdict.startswith("not comparable") for verdict in rows.texts("verdict")):
                axes.text(0.5, place, "other inputs", transform=axes.get_yaxis_transform(), ha="center", va="center")
            for index, (year, colour) in enumerate(zip(years, colours, strict=True)):
                if (row := rows.where(year=year)).distinct("difference"):
                    _interval(axes, row, place + 0.7 * ((index + 0.5) / len(years) - 0.5), colour)
        axes.set(xlabel=wrapped(f"Difference in {_DRAWN[score]}", 24), ylim=(len(models) - 0.5, -0.5))
        axes.set_yticks(range(len(models)), _names(models) if axes is all_axes[0] else [])
        axes.locator_params(axis="x", nbins=4)
    for year, colour in zip(years, colours, strict=True):
        all_axes[0].plot([], [], "o", color=colour, label=f" {year}")
    all_axes[0].plot([], [], "o", color=GREY, markerfacecolor="white", label="not shown to differ")
    legend(figure)
    return figure


def _interval(axes: Axes, row: Table, height: float, colour: object) -> None:
    is_clear = row.text("verdict").startswith(("better", "worse"))
    axes.plot([row.number("low"), row.number("high")], [height, height], color=colour, marker="")
    axes.plot(row.number("difference"), height, "o", color=colour, markerfacecolor=colour if is_clear else "white")


def _names(models: list[tuple[str, str]]) -> list[str]:
    experiments, methods = (set(names) for names in zip(*models, strict=True))
    if experiments == {"main"}:
        return [wrapped(shown(method), 30) for _, method in models]
    return [wrapped(f"{name}, {shown(method)}" if len(methods) > 1 else name, 30) for name, method in models]
