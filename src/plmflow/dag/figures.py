"""The two jobs of every figure and table: results to a TSV, and the TSV to a picture or to LaTeX."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.dag.nodes import Job, Target

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan

Sources = Mapping[str, Sequence[Job]]
Obstacle = tuple[str, str]

_PACKAGE = Path(__file__).parents[1] / "figures"


class Tabulate(Target):
    rule, module = "tabulate", "figures.figure"
    function: str
    """`module:name`, within `figures.data`."""
    sources: Sources
    context: Document
    of_first_seed: bool


class Draw(Target):
    rule, module = "figure", "figures.figure"
    other_suffixes = (".png",)
    function: str
    """`module:name`, within `figures.drawing`."""
    table: Tabulate
    caption: str


class Typeset(Target):
    rule, module = "table", "figures.figure"
    table: Tabulate
    caption: str


class Gallery:
    """One paper's figures and tables. One whose obstacle is given is not planned, and says why if asked for."""

    def __init__(self, plan: "Plan", paper: str) -> None:
        self._plan, self._paper = plan, paper

    def figure(
        self,
        name: str,
        caption: str,
        data: str,
        sources: Sources,
        *,
        drawing: str = "",
        context: Document | None = None,
        obstacle: Obstacle | None = None,
        of_first_seed: bool = False,
    ) -> None:
        path = paths.RESULTS / "figures" / self._paper / f"{name}.pdf"
        config = self._plan.study.config
        if table := self._tabulate(path, (".pdf", ".png"), data, sources, context or {}, obstacle, of_first_seed):
            own_style = self._plan.study.signatures.get(resolve(config.figures.style, Path()))
            looks = [own_style, config.figures.colours, config.own_names(), _code_in("drawing")]
            key = fingerprint(table.key, looks, [release.year for release in self._plan.study.releases])
            self._plan.add(Draw(name, key, [table], f"draw {path}", path, drawing or data, table, caption))

    def table(
        self,
        name: str,
        caption: str,
        data: str,
        sources: Sources,
        *,
        context: Document | None = None,
        obstacle: Obstacle | None = None,
    ) -> None:
        path = paths.RESULTS / "tables" / self._paper / f"{name}.tex"
        if table := self._tabulate(path, (".tex",), data, sources, context or {}, obstacle):
            self._plan.add(
                Typeset(name, fingerprint(table.key, caption), [table], f"write {path}", path, table, caption)
            )

    def _tabulate(
        self,
        path: Path,
        suffixes: tuple[str, ...],
        data: str,
        sources: Sources,
        context: Document,
        obstacle: Obstacle | None,
        of_first_seed: bool = False,
    ) -> Tabulate | None:
        if obstacle:
            for suffix in (".tsv", *suffixes):
                self._plan.refuse(path.with_suffix(suffix), *obstacle)
            return None
        needs = list(dict.fromkeys(job for jobs in sources.values() for job in jobs))
        tsv = path.with_suffix(".tsv")
        inputs = [(str(job.output), job.key) for job in needs]
        config = self._plan.study.config
        key = fingerprint(inputs, context, config.simulated, len(config.seeds) > 1, _code_in("data"))
        return self._plan.add(
            Tabulate(path.stem, key, needs, f"write {tsv}", tsv, data, sources, context, of_first_seed)
        )


@cache
def _code_in(package: str) -> str:
    """Snakemake does not watch imported code, and a figure should follow its own."""
    files = [*_PACKAGE.glob("*.py"), *(_PACKAGE / package).glob("*.*")]
    return fingerprint([file.read_text(encoding="utf-8") for file in sorted(files)])
