"""What the jobs do that relate a checkpoint's scores to what its training could have drawn."""

import logging
from collections.abc import Sequence
from statistics import fmean

from plmflow.benchmarks.evaluation import Evaluation
from plmflow.benchmarks.plan import Evaluate
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.core.atomic import replacing
from plmflow.core.documents import Document, write_document
from plmflow.exposure import strata
from plmflow.exposure.config import BANDS, ExposureStudy, counting_settings
from plmflow.exposure.draws import draws_behind
from plmflow.exposure.jobs import origin_of, searched
from plmflow.exposure.jump import Change, compare_changes, has_gained
from plmflow.exposure.losses import read_losses, score_once
from plmflow.exposure.plan import ChooseTemporal, Jump, Losses, Scores, TemporalFasta, TemporalScore
from plmflow.exposure.queries import Member, QuerySet
from plmflow.exposure.relatives import Relatives
from plmflow.exposure.strata import perplexity_on
from plmflow.exposure.temporal import without_relatives
from plmflow.ledger.database import connect

log = logging.getLogger(__name__)


def score_by_protein(job: Losses, study: ExposureStudy, allocation: Allocation) -> None:
    queries = QuerySet.open(job.queries.folder())
    job.write_receipt(folder=score_once(job.run.checkpoint(), queries, study.config.validation.seed, allocation))


def write_scores(job: Scores, study: ExposureStudy, allocation: Allocation) -> None:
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
    if "assays" in Evaluation(evaluation.folder()).block():
        return strata.assays_by_stratum(evaluation.folder(), queries, levels)
    return strata.tasks_by_stratum(evaluation.folder(), queries, levels)


def write_jump(job: Jump, study: ExposureStudy, allocation: Allocation) -> None:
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
    settings["precision"] = study.config.benchmarks.of("proteingym").computed_in()
    evaluations = [[of_seed.folder().name for of_seed in of_year] for of_year in job.evaluations]
    origin = origin_of(study, {"proteingym": job.tally.queries}, job.tally.receipt(), settings, evaluations=evaluations)
    heading = {"year": job.years[1], "year_before": job.years[0], "method": job.method}
    write_document(job.output, "result", {**heading, **comparison, "assays": assays, **origin})


def _mean_spearman(seeds: Sequence[Document], assay: str) -> float | None:
    values = [assays[assay]["spearman"] for assays in seeds]
    return None if None in values else fmean(values)


def write_temporal(
    job: ChooseTemporal | TemporalFasta | TemporalScore, study: ExposureStudy, allocation: Allocation
) -> None:
    match job:
        case ChooseTemporal():
            _choose(job, allocation)
        case TemporalFasta():
            label = " simulated" if study.config.simulated else ""
            with replacing(job.output) as draft, draft.open("w", encoding="utf-8") as file:
                for year, identifier, sequence in QuerySet.open(job.chosen.folder()).listed():
                    file.write(f">{identifier} first_year={year}{label}\n{sequence}\n")
        case TemporalScore():
            write_document(job.output, "result", _result(job, study))


def _choose(job: ChooseTemporal, allocation: Allocation) -> None:
    members: list[Member] = []
    tried = {}
    with connect(allocation) as connection:
        for searches in job.searches:
            sample = searches[0].queries
            candidates = QuerySet.open(sample.folder())
            members += without_relatives(connection, candidates, [search.folder() for search in searches])
            tried[sample.source.label] = len(candidates.sequences)
    total = sum(tried.values())
    if members:
        log.info("%s of %s later proteins had no relative by %s", f"{len(members):,}", f"{total:,}", job.label)
    else:
        log.warning(
            "the temporal test set of %s is empty: none of the %s later proteins that were tried lacked a relative. "
            "If there are more, raise exposure.candidates.",
            job.label,
            f"{total:,}",
        )
    folder = QuerySet.of(members, f"the temporal test set of {job.label}").store()
    job.write_receipt(folder=folder, about={"candidates": tried}, **searched(job.searches[0]))


def _result(job: TemporalScore, study: ExposureStudy) -> Document:
    queries = QuerySet.open(job.chosen.folder())
    receipt = job.chosen.receipt()
    rows = queries.rows_by_task()

    def outcome(of_seed: Losses) -> Document:
        losses = read_losses(of_seed.folder())
        by_year = {year: perplexity_on(losses, rows.get(year, [])) for year in receipt["about"]["candidates"]}
        whole = perplexity_on(losses, range(len(losses)))
        return {"checkpoint": str(of_seed.run.checkpoint()), **whole, "by_first_year": by_year}

    seeds = [{"seed": of_seed.run.phase.seed, **outcome(of_seed)} for of_seed in job.losses]
    settings = {"candidates": study.config.exposure.candidates, "validation_seed": study.config.validation.seed}
    return {
        "year": job.label,
        "method": job.method,
        "start_from": study.config.model.start_from or None,
        **{name: value for name, value in seeds[0].items() if name != "seed"},
        "seeds": seeds,
        **origin_of(study, {"temporal": job.chosen}, receipt, settings),
    }
