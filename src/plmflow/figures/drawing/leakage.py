"""The leakage paper's figures."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plmflow.figures.drawing import canvas
from plmflow.figures.drawing.canvas import Style
from plmflow.figures.names import shown
from plmflow.figures.table import Table

_CURVES = {"loss": "Training loss", "perplexity": "Validation perplexity"}
_SENSITIVITY = "Maximum sensitivity"


def compute(table: Table, style: Style) -> Figure:
    figure, all_axes = canvas.panels(3, 3, 1.8)
    _curves(all_axes, table, style)
    for condition, rows in table.where(panel="sensitivity").by("condition"):
        for (name, line), dashes in zip(rows.by("set"), (":", "--"), strict=True):
            look: canvas.Look = {"linestyle": dashes, "label": f"{shown(condition)}, {shown(name).lower()} set"}
            if line.text("step"):
                all_axes[2].plot(line.numbers("step"), line.numbers("value"), **style.of(condition) | look)
            else:
                all_axes[2].axhline(line.number("value"), color=style.colour(condition), linewidth=0.8, **look)
    canvas.in_thousands(all_axes[2].xaxis, 4)
    all_axes[2].set(xlabel="Pretraining step", ylabel=_SENSITIVITY, ylim=(-0.02, None))
    canvas.legend(figure)
    return figure


def conditions(table: Table, style: Style) -> Figure:
    figure = canvas.page(canvas.PAGE, 2.5)
    *curves, bars = figure.subplots(1, 3, width_ratios=[1, 1, 1.6])
    _curves(curves, table, style)
    found = table.where(panel="sensitivity")
    width = 0.86 / len(names := found.distinct("condition"))
    for number, (condition, rows) in enumerate(found.by("condition")):
        places = [place + (number - (len(names) - 1) / 2) * width for place in range(len(rows))]
        # The controls saw other data, and are only outlined.
        is_control = condition in ("ur50", "reference")
        colour = style.colour(condition)
        look = {"color": "white", "edgecolor": colour, "linestyle": "--"} if is_control else {"color": colour}
        bars.bar(
            places,
            rows.numbers("value"),
            0.88 * width,
            yerr=canvas.margins(rows),
            error_kw={"linewidth": 0.6},
            label=f" {shown(condition)}",
            **look,
        )
        for place, top, stars in zip(places, rows.numbers("high"), rows.texts("stars"), strict=True):
            bars.annotate(stars, (place, top), ha="center", va="bottom", fontsize=6.5)
    bars.set_xticks(range(len(found.distinct("set"))), map(shown, found.distinct("set")))
    bars.set(ylabel=f"{_SENSITIVITY}\n(95% interval)", ylim=(0, max(0.05, *found.numbers("high")) * 1.12))
    bars.set_xlabel("Stars are for the difference from Clean:\n* p < 0.05, ** < 0.01, *** < 0.001")
    canvas.legend(figure)
    return figure


def _curves(all_axes: list[Axes], table: Table, style: Style) -> None:
    for axes, (panel, label) in zip(all_axes, _CURVES.items(), strict=False):
        for condition, rows in table.where(panel=panel).by("condition"):
            look: canvas.Look = {"color": style.colour(condition), "label": f" {shown(condition)}", "linewidth": 0.9}
            if rows.text("step"):
                axes.plot(rows.numbers("step"), rows.numbers("value"), marker="." * (len(rows) == 1), **look)
            else:
                axes.axhline(rows.number("value"), linestyle="-.", **look)
        canvas.in_thousands(axes.xaxis, 4)
        axes.set(xlabel="Pretraining step", ylabel=label)


def case_study(table: Table, style: Style) -> Figure:
    protein = table.where(kind="protein")
    models = list(table.where(kind="residue").by("model"))
    figure = canvas.page(canvas.PAGE, 1.4 + 0.72 * len(models))
    truth, *all_axes = figure.subplots(1 + len(models), sharex=True, height_ratios=[0.6] + [1] * len(models))
    _domains(truth, table.where(kind="truth"), protein)
    truth.set(
        title=protein.text("identifier")[:80], yticks=[], ylim=(1.05, 1.55), xlim=(0.5, protein.number("stop") + 0.5)
    )
    _name_row(truth, "Pfam")
    for axes, (name, rows) in zip(all_axes, models, strict=True):
        for column, colour, label in (
            ("family", canvas.BLUE, protein.text("family")),
            ("none", canvas.BLACK, "no domain"),
        ):
            axes.plot(
                rows.numbers("start"),
                rows.numbers(f"{column}_probability"),
                color=colour,
                linewidth=0.8,
                label=f"Probability of {label}",
            )
        _domains(axes, table.where(kind="call", model=name), protein)
        condition, _, step = name.partition("@")
        axes.set(yticks=[0, 1], ylim=(-0.05, 1.55))
        axes.spines["left"].set_bounds(0, 1)
        _name_row(axes, shown(condition) + (f",\nstep {canvas.short(float(step))}" if step else ""))
    all_axes[-1].set_xlabel("Residue")
    figure.supylabel("Each model's calls, and its probabilities", fontsize="medium")
    canvas.legend(figure)
    return figure


def _name_row(axes: Axes, name: str) -> None:
    axes.set_ylabel(
        "\n".join(canvas.wrapped(line, 18) for line in name.split("\n")), rotation=0, ha="right", va="center"
    )


def _domains(axes: Axes, domains: Table, protein: Table) -> None:
    """Draw the domains as bars, the longest first so that a nested one shows. A bar is named if there is room."""
    spans = sorted(
        ((int(row["start"]), int(row["stop"]), row) for row in domains.rows), key=lambda span: span[0] - span[1]
    )
    for number, (start, stop, row) in enumerate(spans):
        is_followed = row["family"] == protein.text("family")
        look = (
            {"facecolor": canvas.SKY, "label": f"A domain of {row['family']}"}
            if is_followed
            else {"facecolor": canvas.GREY, "alpha": 0.5, "label": "Another family"}
        )
        axes.barh(1.3, stop - start + 1, 0.36, start - 0.5, edgecolor="white", linewidth=0.5, **look)
        covered = [(first, last) for first, last, _ in spans[number + 1 :] if first <= stop and start <= last]
        room = min([stop, *(first for first, _ in covered)]) - start
        profile = (
            f" (profile {row['profile_start']}-{row['profile_stop']} of {row['profile_length']})"
            if row["profile_start"]
            else ""
        )
        for text in (row["family"] + profile, row["family"]):
            if room / protein.number("stop") * 5.5 > 0.058 * len(text):
                axes.text(start + room / 2, 1.29, text, ha="center", va="center", fontsize=6.5)
                break
