"""The rule `exposure_scores`: a checkpoint's scores, by how close its training could come to each protein."""

from plmflow.core.allocation import Allocation
from plmflow.core.columns import Indices
from plmflow.core.documents import Document, write_document
from plmflow.dag.benchmarks import Evaluate
from plmflow.dag.exposure_nodes import Losses, Scores
from plmflow.dag.study import Study
from plmflow.exposure import strata
from plmflow.exposure.criteria import counting_settings
from plmflow.exposure.losses import read_losses
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.relatives import Relatives
from plmflow.jobs.exposure.draws import draws_behind
from plmflow.jobs.exposure.provenance import origin_of
from plmflow.ledger.database import connect


def run(job: Scores, study: Study, allocation: Allocation) -> None:
    # Seeds differ in what they happen to draw, not in what they could.
    draws = draws_behind(job.runs[0], is_trained=True)
    seeds: list[Document] = [
        {"seed": run.phase.seed, "checkpoint": str(run.checkpoint()), "test_sets": {}} for run in job.runs
    ]
    for name, tally in job.tallies.items():
        queries = QuerySet.open(tally.queries.folder())
        with connect(allocation) as connection:
            relatives = Relatives(connection, queries, tally.folder())
            levels = relatives.count(relatives.drawable(draws)).levels
        for outcome, evaluations in zip(seeds, job.evaluations, strict=True):
            outcome["test_sets"][name] = _stratified(evaluations[name], queries, levels)

    test_sets = {name: tally.queries for name, tally in job.tallies.items()}
    settings = counting_settings(study.config) | {"validation_seed": study.config.validation.seed}
    settings["precision"] = {
        name: study.config.benchmarks.of(of.data.name).computed_in() if isinstance(of, Evaluate) else "fp32"
        for name, of in job.evaluations[0].items()
    }
    result = {
        "year": job.year,
        "method": job.method,
        "corpora": [{"year": study.releases[draw.position].year, "set": draw.set_name} for draw in draws],
        "start_from": study.config.model.start_from or None,
        **{name: value for name, value in seeds[0].items() if name != "seed"},
        "seeds": seeds,
        **origin_of(study, test_sets, job.tallies["validation"].receipt(), settings),
    }
    write_document(job.output, "result", result)


def _stratified(evaluation: Evaluate | Losses, queries: QuerySet, levels: Indices) -> Document:
    if isinstance(evaluation, Losses):
        return strata.perplexity_by_stratum(read_losses(evaluation.folder()), levels)
    if evaluation.data.name == "proteingym":
        return strata.assays_by_stratum(evaluation.folder(), queries, levels)
    return strata.tasks_by_stratum(evaluation.data.name, evaluation.folder(), queries, levels)
