"""One HTML file of whatever has been built. It has no script, and loads nothing from elsewhere."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from plmflow import __version__
from plmflow.core.documents import Document, read_document
from plmflow.figures.data.results import at, estimate
from plmflow.figures.drawing.canvas import Look, Style, drawn, in_thousands, legend, panels, styled
from plmflow.figures.names import shown
from plmflow.figures.table import Table, for_reading


@dataclass(frozen=True)
class Built:
    path: Path
    """The path of a result, of a figure's PNG or of a table's TSV."""
    is_current: bool
    caption: str = ""

    @property
    def section(self) -> str:
        return self.path.parts[1]


def render(
    title: str,
    built: Sequence[Built],
    style: Style,
    own_style: Path | None = None,
    omissions: Sequence[str] = (),
    compared: Sequence[Document] = (),
    leaders: Sequence[Document] = (),
) -> str:
    """Return the page. `compared` has the rows of `plmflow compare`, and `leaders` each score's best model by year."""
    results = [(job, read_document(job.path, "result")) for job in built if job.path.suffix == ".json"]

    def under(*sections: str) -> list[tuple[Built, Document]]:
        return [(job, result) for job, result in results if job.section in sections]

    def place(pair: tuple[Built, Document]) -> tuple[int, float]:
        year, perplexity = pair[1].get("year"), _score(pair[1], "validation", "perplexity")["value"]
        return -style.years.index(year) if year in style.years else 1, perplexity

    models = sorted(under("copep", "references"), key=place)
    comparisons: dict[tuple[str, str, str], list[Document]] = {}
    for row in compared:
        comparisons.setdefault((row["experiment"], row["method"], row["against"]), []).append(row)
    tables = [(job, Table.read(job.path)) for job in built if job.path.suffix == ".tsv"]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": shown, "count": _count, "score": _written, "indented": _indented}
    environment.filters["figure"] = lambda value, sign="": "" if value is None else f"{value:{sign}.4f}"
    return environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        title=title,
        omissions=omissions,
        version=__version__,
        at=at,
        simulated=any(result.get("simulated") for _, result in results),
        summaries=under("ledger", "datasets"),
        splits=under("splits"),
        models=models,
        probes=sorted({name for _, result in models for name in result.get("probes", {})}),
        leaders=leaders,
        comparisons=comparisons,
        data=[(job, result, source) for job, result in under("copep") for source in result.get("data", [])],
        conditions=[(job, result) for job, result in under("leakage") if "condition" in result],
        curves=_curves([result for _, result in under("copep")], style, own_style),
        figures=[(job, _embedded(job.path.read_bytes())) for job in built if job.path.suffix == ".png"],
        tables=[(job, table.caveats(), for_reading(table)) for job, table in tables],
        results=results,
    )


def _curves(results: list[Document], style: Style, own_style: Path | None) -> str | None:
    rows = [
        {"panel": panel, "method": result["method"], "year": result["year"], "step": str(step), "value": str(value)}
        | {"simulated": "yes" if result["simulated"] else "no"}
        for result in results
        for panel, points in result.get("curves", {}).items()
        for step, value in points
    ]
    if not rows:
        return None
    with styled(own_style):
        drawn(curves, Table(rows), style).savefig(png := io.BytesIO(), format="png")
    return _embedded(png.getvalue())


def _embedded(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _score(result: Document, *keys: str) -> Document:
    return estimate(result, *keys) | {"is_partial": at(result, keys[0], "complete") is False}


def _written(result: Document, *keys: str) -> str:
    score = _score(result, *keys)
    if score["value"] is None:
        return ""
    margin = "" if score["high"] is None else f" \N{PLUS-MINUS SIGN} {score['high'] - score['value']:.3f}"
    return f"{score['value']:.3f}{margin}" + (" (partial)" if score["is_partial"] else "")


def _count(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.2e}"


def _indented(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False)


def curves(table: Table, style: Style) -> Figure:
    labels = {"loss": "Training loss", "perplexity": "Validation perplexity"}
    figure, all_axes = panels(len(table.distinct("panel")), 1, 1.8)
    for axes, (panel, of_panel) in zip(all_axes, table.by("panel"), strict=True):
        for method, rows in of_panel.by("method"):
            look: Look = style.of(method) | ({"marker": "", "linewidth": 0.6} if panel == "loss" else {})
            for _, task in rows.by("year"):
                axes.plot(task.numbers("step"), task.numbers("value"), label=f" {shown(method)}", **look)
        in_thousands(axes.xaxis, 10)
        axes.set(xlabel="The model's own step", ylabel=labels[panel])
    legend(figure)
    return figure
