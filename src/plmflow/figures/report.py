"""One HTML file of whatever has been built. It has no script, and loads nothing."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from plmflow import __version__
from plmflow.core.documents import Document, read_document
from plmflow.figures.data.results import at, estimate
from plmflow.figures.drawing.canvas import drawn, styled
from plmflow.figures.drawing.style import Style
from plmflow.figures.drawing.training import curves
from plmflow.figures.latex import for_reading
from plmflow.figures.names import shown
from plmflow.figures.table import Table


@dataclass(frozen=True)
class Built:
    path: Path
    """A result, a figure's PNG or a table's TSV."""
    is_current: bool
    caption: str = ""

    @property
    def section(self) -> str:
        return self.path.parts[1]


def render(
    title: str, built: Sequence[Built], style: Style, own_style: Path | None = None, omissions: Sequence[str] = ()
) -> str:
    results = [(of, read_document(of.path, "result")) for of in built if of.path.suffix == ".json"]

    def under(*sections: str) -> list[tuple[Built, Document]]:
        return [(of, result) for of, result in results if of.section in sections]

    # Years are planned in order, so each method's last one stays.
    latest = {of.path.stem: (of, result) for of, result in under("copep")}
    models = sorted(
        [*latest.values(), *under("references")], key=lambda of: _score(of[1], "validation", "perplexity")["value"]
    )
    tables = [(of, Table.read(of.path)) for of in built if of.path.suffix == ".tsv"]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shown": shown, "count": _count, "score": _written, "indented": _indented}
    return environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).render(
        title=title,
        omissions=omissions,
        version=__version__,
        at=at,
        simulated=any(result.get("simulated") for _, result in results),
        summaries=under("ledger", "datasets"),
        splits=under("splits"),
        models=models,
        conditions=[(of, result) for of, result in under("leakage") if "condition" in result],
        curves=_curves([result for _, result in under("copep")], style, own_style),
        figures=[(of, _embedded(of.path.read_bytes())) for of in built if of.path.suffix == ".png"],
        tables=[(of, table.caveats(), for_reading(table)) for of, table in tables],
        results=results,
    )


def _curves(results: list[Document], style: Style, own_style: Path | None) -> str | None:
    rows = [
        {"panel": panel, "method": of["method"], "year": of["year"], "step": str(step), "value": str(value)}
        | {"simulated": "yes" if of["simulated"] else "no"}
        for of in results
        for panel, points in of.get("curves", {}).items()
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
