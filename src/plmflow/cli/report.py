"""`plmflow report`. It is a command and not a rule, so that asking for it can never start any work."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from plmflow.core import paths
from plmflow.core.atomic import replacing
from plmflow.experiments.comparison import rows_of
from plmflow.experiments.leaders import best_so_far
from plmflow.experiments.plan import ExperimentsPlan
from plmflow.figures.drawing.canvas import Style
from plmflow.figures.plan import Draw, Typeset
from plmflow.figures.report import Built, render
from plmflow.ledger.plan import LedgerPlan
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import Plan
from plmflow.study import Config, load_plan

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    plan = load_plan()
    config = plan.study.config
    targets = plan.jobs_of(Target)
    results = [Built(job.output, job.is_current) for job in targets if job.output.suffix == ".json"]
    drawn = [
        Built(job.output.with_suffix(".png"), job.is_current, job.caption) for job in targets if isinstance(job, Draw)
    ]
    drawn += [Built(job.table.output, job.table.is_current, job.caption) for job in targets if isinstance(job, Typeset)]
    drawn.sort(key=lambda job: (job.path.parent.name, len(job.path.stem), job.path.stem))
    built = [job for job in (*results, *drawn) if job.path.exists()]
    style = Style([release.year for release in plan.study.releases], config.own_names(), config.figures.colours)
    omissions, experiments = list(_omissions(plan)), plan.of(ExperimentsPlan)
    compared = [row for row in rows_of(experiments.pairs()) if row["against"]]
    leaders = list(best_so_far(experiments.sides(), style.years))
    with replacing(arguments.out) as draft:
        page = render(Path.cwd().name, built, style, config.figures.style_file(), omissions, compared, leaders)
        draft.write_text(page, encoding="utf-8")
    for omission in omissions:
        log.warning("%s", omission)
    log.info("wrote %s, from %d files", arguments.out, len(built))


def _omissions(plan: Plan[Config]) -> Iterator[str]:
    if strays := sorted(path for path in paths.RESULTS.glob("copep/*/*.json") if path not in plan.jobs):
        names = ", ".join(f"{path.parent.name}/{path.stem}" for path in strays)
        yield f"Left out, since {paths.CONFIG} does not have their method or year: {names}."
    ingested = [
        release.year for release in plan.study.releases if plan.of(LedgerPlan).layers[release.year].output.exists()
    ]
    if years := [year for year in ingested if not (paths.RESULTS / "ledger" / year / "summary.json").exists()]:
        yield f"Ingested but not yet counted: {', '.join(years)}. 'snakemake ledger' adds them."
