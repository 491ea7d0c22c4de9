"""What the jobs do that turn results into a TSV, and a TSV into a picture or into LaTeX."""

from pkgutil import resolve_name

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import replacing
from plmflow.core.documents import read_document
from plmflow.core.errors import InputError
from plmflow.figures.config import FigureStudy
from plmflow.figures.data.results import Results
from plmflow.figures.plan import Draw, Tabulate, Typeset
from plmflow.figures.table import Table, as_latex, write_tsv


def make(job: Tabulate | Draw | Typeset, study: FigureStudy, allocation: Allocation) -> None:
    match job:
        case Tabulate():
            _tabulate(job, study)
        case Draw():
            _draw(job, study)
        case Typeset():
            with replacing(job.output) as draft:
                draft.write_text(as_latex(Table.read(job.table.output), job.caption), encoding="utf-8")


def _tabulate(job: Tabulate, study: FigureStudy) -> None:
    results = {role: [read_document(source.output, "result") for source in jobs] for role, jobs in job.sources.items()}
    rows = resolve_name(f"plmflow.figures.data.{job.function}")(Results(results, job.context))
    if not rows:
        raise InputError(job.output, "its results hold nothing to show", "Remove it from the list of targets.")
    every = [result for of_role in results.values() for result in of_role]
    blocks = [*every, *(block for result in every for block in result.values() if isinstance(block, dict))]
    is_simulated = study.config.simulated or any(block.get("simulated") for block in blocks)
    is_of_one_seed = job.of_first_seed and len(study.config.seeds) > 1
    caveats = {"simulated": is_simulated} | ({"first_seed_only": True} if is_of_one_seed else {})
    write_tsv(job.output, [row | caveats for row in rows])


def _draw(job: Draw, study: FigureStudy) -> None:
    # matplotlib is slow to import, and tables do without it.
    from plmflow.figures.drawing.canvas import Style, drawn, save, styled

    config = study.config
    style = Style([release.year for release in study.releases], config.own_names(), config.figures.colours)
    with styled(config.figures.style_file()):
        drawing = resolve_name(f"plmflow.figures.drawing.{job.function}")
        save(drawn(drawing, Table.read(job.table.output), style), job.output)
