"""The jobs of every figure and table, and of the measurements that only figures need."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from plmflow.core import paths
from plmflow.core.documents import Document
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.corpus.plan import CorpusPlan, ReadValidationSet
from plmflow.figures.config import FigureSections
from plmflow.ledger.plan import Ingest, LedgerPlan
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import Plan
from plmflow.training.plan import Model

ANALYSES = paths.RESULTS / "analyses"


class Statistics(Target):
    """Take the quantiles of eight statistics over a sample of a release."""

    rule = "statistics"
    action = "plmflow.figures.analysis_jobs:analyse"
    cpu_seconds = None
    layer: Ingest


class Similarity(Target):
    """Align random pairs of validation proteins."""

    rule = "similarity"
    action = "plmflow.figures.analysis_jobs:analyse"
    cpu_seconds = None
    proteins: ReadValidationSet


class Sample(Job):
    """Draw records from each release, and from what it added and removed."""

    rule = "sample"
    action = "plmflow.figures.analysis_jobs:analyse"
    layer: Ingest


class Embed(Job):
    """Embed the sample of the releases with one model."""

    rule = "embed"
    action = "plmflow.figures.analysis_jobs:embed"
    model: Model
    sample: Sample


class Maps(Target):
    """Lay embeddings out with UMAP."""

    rule = "maps"
    action = "plmflow.figures.analysis_jobs:lay_out"
    sample: Sample
    embeddings: dict[str, Embed]
    sets: tuple[str, ...]


def plan_statistics(plan: Plan[FigureSections], year: str) -> Statistics:
    config = plan.study.config
    layer = plan.of(LedgerPlan).layers[year]
    path = ANALYSES / "statistics" / f"{year}.json"
    key = fingerprint(layer.key, config.ledger.identity, config.figures.sample, config.figures.seed, config.simulated)
    return plan.add(Statistics(year, key, [layer], f"write {path}", path, layer))


def plan_similarity(plan: Plan[FigureSections]) -> Similarity:
    config = plan.study.config
    proteins = plan.of(CorpusPlan).validation_set
    path = ANALYSES / "similarity.json"
    key = fingerprint(proteins.key, config.figures.pairs, config.figures.seed, config.simulated)
    return plan.add(Similarity("validation", key, [proteins], f"write {path}", path, proteins))


def plan_maps(plan: Plan[FigureSections], name: str, models: Mapping[str, Model], sets: tuple[str, ...]) -> Maps:
    config = plan.study.config
    layer = plan.of(LedgerPlan).layers[plan.study.releases[-1].year]
    years = [release.year for release in plan.study.releases]
    key = fingerprint(layer.key, years, config.ledger.identity, config.figures.embedded, config.figures.seed)
    sample = plan.add(Sample(layer.label, key, layer.history, "sample each release and its changes", layer))
    embeddings = {
        label: plan.add(
            Embed(
                model.label,
                fingerprint(model.key, key, *config.figures.embedding_settings()),
                [model, sample],
                f"embed the sample with {label}",
                model,
                sample,
            )
        )
        for label, model in models.items()
    }
    key = fingerprint({label: job.key for label, job in embeddings.items()}, config.simulated)
    path = ANALYSES / "maps" / f"{name}.json"
    return plan.add(
        Maps(name, key, [sample, *dict.fromkeys(embeddings.values())], f"write {path}", path, sample, embeddings, sets)
    )


Sources = Mapping[str, Sequence[Job]]
Obstacle = tuple[str, str]

_PACKAGE = Path(__file__).parent


class Tabulate(Target):
    """Take the numbers of a figure or a table from its results."""

    rule = "tabulate"
    action = "plmflow.figures.jobs:make"
    is_local = True
    function: str
    """The function that lists the rows, as `module:name` within `figures.data`."""
    sources: Sources
    context: Document
    of_first_seed: bool


class Draw(Target):
    """Draw a figure from its TSV."""

    rule = "figure"
    action = "plmflow.figures.jobs:make"
    is_local = True
    cpu_seconds = 1.5
    other_suffixes = (".png",)
    function: str
    """The function that draws, as `module:name` within `figures.drawing`."""
    table: Tabulate
    caption: str


class Typeset(Target):
    """Typeset a table from its TSV."""

    rule = "table"
    action = "plmflow.figures.jobs:make"
    is_local = True
    table: Tabulate
    caption: str


class Gallery:
    """One paper's figures and tables. One that has an obstacle is not planned, and says why if it is asked for."""

    def __init__(self, plan: Plan[FigureSections], paper: str) -> None:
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
    """Fingerprint a package's code, so that a figure is redrawn when that changes."""
    files = [*(_PACKAGE / f"{name}.py" for name in ("names", "table")), *(_PACKAGE / package).glob("*.*")]
    return fingerprint([file.read_text(encoding="utf-8") for file in sorted(files)])
