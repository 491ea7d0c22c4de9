"""The rule `exposure_jump`: a year's change on ProteinGym, where close relatives were gained and elsewhere."""

import logging
from collections.abc import Sequence
from statistics import fmean

from plmflow.core.allocation import Allocation
from plmflow.core.config.exposure import BANDS
from plmflow.core.documents import Document, write_document
from plmflow.dag.exposure_nodes import Jump
from plmflow.dag.study import Study
from plmflow.evaluation.benchmarks import Evaluation
from plmflow.exposure.criteria import counting_settings
from plmflow.exposure.jump import Change, compare_changes, has_gained
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.relatives import Relatives
from plmflow.jobs.exposure.draws import draws_behind
from plmflow.jobs.exposure.provenance import origin_of
from plmflow.ledger.database import connect

log = logging.getLogger(__name__)


def run(job: Jump, study: Study, allocation: Allocation) -> None:
    config = study.config.exposure
    queries = QuerySet.open(job.tally.queries.folder())
    with connect(allocation) as connection:
        relatives = Relatives(connection, queries, job.tally.folder())
        pools = [relatives.drawable(draws_behind(run, is_trained=True)) for run in job.runs]
        before, after = (relatives.count(pool).relatives[:, BANDS.index(config.close)].tolist() for pool in pools)
    scored = [[Evaluation(of_seed.folder()).block()["assays"] for of_seed in of_year] for of_year in job.evaluations]
    assays, changes = {}, []
    for name, (row,) in queries.rows_by_task().items():
        earlier, later = (_mean_spearman(of_year, name) for of_year in scored)
        protein = scored[0][0][name]["protein"]
        gained = has_gained(before[row], after[row], config.growth)
        assays[name] = {
            "protein": protein,
            "close_relatives": [before[row], after[row]],
            "gained": gained,
            "spearman": [earlier, later],
        }
        if earlier is not None and later is not None:
            changes.append(Change(protein, later - earlier, gained))

    comparison = compare_changes(changes)
    log.info("%s", comparison["conclusion"])
    settings = counting_settings(study.config) | config.model_dump(include={"close", "growth"})
    settings["precision"] = study.config.benchmarks.proteingym.precision
    evaluations = [[of_seed.folder().name for of_seed in of_year] for of_year in job.evaluations]
    origin = origin_of(study, {"proteingym": job.tally.queries}, job.tally.receipt(), settings, evaluations=evaluations)
    heading = {"year": job.years[1], "year_before": job.years[0], "method": job.method}
    write_document(job.output, "result", {**heading, **comparison, "assays": assays, **origin})


def _mean_spearman(seeds: Sequence[Document], assay: str) -> float | None:
    values = [assays[assay]["spearman"] for assays in seeds]
    return None if None in values else fmean(values)
