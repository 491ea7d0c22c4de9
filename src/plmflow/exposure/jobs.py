"""What the exposure study's jobs do: find and count a test set's relatives, and relate scores to them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.evaluation import Evaluation, held_out_proteins
from plmflow.benchmarks.plan import Evaluate, ReadBenchmark, ReadProbe
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.core.atomic import replacing
from plmflow.core.documents import Document, write_document
from plmflow.corpus.jobs import filters_of
from plmflow.exposure import strata
from plmflow.exposure.config import BANDS, Criteria, ExposureStudy, counting_settings
from plmflow.exposure.draws import draws_behind
from plmflow.exposure.jump import Change, compare_changes, has_gained
from plmflow.exposure.plan import (
    ChooseTemporal,
    ExposureTable,
    FindRelatives,
    Jump,
    Losses,
    ReadQueries,
    Scores,
    Tally,
    TemporalFasta,
    TemporalScore,
    Timeline,
)
from plmflow.exposure.queries import Member, QuerySet, members_of
from plmflow.exposure.relatives import Relatives
from plmflow.exposure.search import candidates_of, first_releases, search_layer, without_relatives
from plmflow.exposure.strata import perplexity_on, read_losses, score_once
from plmflow.exposure.table import Section, write_table
from plmflow.exposure.tally import tally_once
from plmflow.homology.hit_store import program_version
from plmflow.ledger import source_checksums
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import Layer
from plmflow.ledger.plan import Download, Ingest, releases_behind
from plmflow.pipeline.job import Job
from plmflow.pipeline.study import provenance
from plmflow.sources.reader import SourceReader
from plmflow.training.published import caveat_on

log = logging.getLogger(__name__)


def list_queries(job: ReadQueries, study: ExposureStudy, allocation: Allocation) -> None:
    match source := job.source:
        case Download():
            job.write_receipt(folder=_read_file(source, study), about={})
        case ReadBenchmark():
            folder = QuerySet.of(held_out_proteins(source.folder()), source.name).store()
            job.write_receipt(folder=folder, about=BenchmarkData(source.folder()).coverage())
        case Ingest():
            layer = Layer.open(source.folder())
            count = study.config.exposure.candidates
            criteria = Criteria.of(study.config)
            with connect(allocation) as connection:
                candidates = candidates_of(connection, layer, source.label, count, criteria)
            job.write_receipt(folder=QuerySet.of(candidates, source.label).store(), about={})


def _read_file(download: Download, study: ExposureStudy) -> Path:
    def read() -> Path:
        source_checksums.require_files(download, study)
        return QuerySet.of(members_of(SourceReader(download.files())), download.source.source).store()

    return source_checksums.made_once(source_checksums.name_by_contents("test-set", download.receipt()["files"]), read)


def find_relatives(job: FindRelatives, study: ExposureStudy, allocation: Allocation) -> None:
    queries = QuerySet.open(job.queries.folder())
    layer = Layer.open(job.layer.folder())
    criteria = Criteria.of(study.config)
    folder = search_layer(queries, layer, criteria, allocation)
    job.write_receipt(folder=folder, tools={criteria.search: program_version(folder)})


def count_relatives(job: Tally, study: ExposureStudy, allocation: Allocation) -> None:
    searches = [*job.searches, *job.in_datasets]
    layers = [Layer.open(search.layer.folder()) for search in searches]
    hits, leaks = ([search.folder() for search in jobs] for jobs in (searches, job.decontamination))
    datasets = [search.layer.label for search in job.in_datasets]
    filters = {key: filters_of(corpus) for key, corpus in sorted(job.filtered.items())}
    folder = tally_once(layers, hits, leaks, study.config, allocation, datasets, filters)
    job.write_receipt(folder=folder, **searched(job.searches))


def write_report(job: ExposureTable | Timeline, study: ExposureStudy, allocation: Allocation) -> None:
    with connect(allocation) as connection:
        if isinstance(job, ExposureTable):
            _write_table(job, study, connection)
        else:
            _write_timeline(job, study, connection)


def _write_table(job: ExposureTable, study: ExposureStudy, connection: Connection) -> None:
    queries = QuerySet.open(job.tally.queries.folder())
    relatives = Relatives(connection, queries, job.tally.folder())

    def sections() -> Iterator[Section]:
        for position, release in enumerate(study.releases):
            for among, pool in relatives.of_release(position).items():
                yield Section(release.year, among, None, relatives.count(pool))
            for method in study.config.methods:
                pool = relatives.drawable(draws_behind(job.runs[release.year, method], is_trained=False))
                yield Section(release.year, "training", method, relatives.count(pool))

    origin = origin_of(study, {job.label: job.tally.queries}, job.tally.receipt(), counting_settings(study.config))
    write_table(job.output, queries, sections(), {"test_set": job.label, **origin})


def _write_timeline(job: Timeline, study: ExposureStudy, connection: Connection) -> None:
    rows, coverage = [], study.config.exposure.coverage
    for name, searches in job.searches.items():
        queries = QuerySet.open(searches[0].queries.folder())
        firsts = first_releases(connection, queries, [search.folder() for search in searches], coverage)
        rows += [
            {"test_set": name, "year": release.year, "band": band, "proteins": len(firsts), "exposed": exposed}
            for position, release in enumerate(study.releases)
            for band, exposed in zip(BANDS, (firsts <= position).sum(axis=0).tolist(), strict=True)
        ]
    test_sets = {name: searches[0].queries for name, searches in job.searches.items()}
    origin = origin_of(study, test_sets, searched(job.searches["validation"]), {"coverage": coverage})
    write_document(job.output, "result", {"rows": rows, **origin})


def searched(searches: Sequence[FindRelatives]) -> Document:
    """Describe one test set's searches, for a result's provenance."""
    tools = dict.fromkeys(searches[-1].receipt()["tools"], program_version(*(job.folder() for job in searches)))
    return {"releases": releases_behind(job.layer for job in searches), "tools": tools}


def origin_of(
    study: ExposureStudy, test_sets: Mapping[str, Job], search: Document, settings: Document, **more: object
) -> Document:
    """Return the keys that every result ends with. `search` is from `searched`, and `more` are further inputs."""
    about = {name: {"proteins": job.folder().name, **job.receipt()["about"]} for name, job in test_sets.items()}
    inputs = {"test_sets": about, "releases": search["releases"], **more}
    origin = provenance(study, inputs, Criteria.of(study.config).deciding() | settings)
    origin["tools"] |= search["tools"]
    origin["simulated"] = study.config.simulated or any(test_set.get("simulated") for test_set in about.values())
    return {"simulated": origin["simulated"], **caveat_on(study.config.model.start_from), "provenance": origin}


def score_by_protein(job: Losses, study: ExposureStudy, allocation: Allocation) -> None:
    queries = QuerySet.open(job.queries.folder())
    seed, length = study.config.validation.seed, job.run.phase.validation_length
    job.write_receipt(folder=score_once(job.run.checkpoint(), queries, seed, allocation, length))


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
        name: study.config.benchmarks.of(need.data.name).computed_in() if isinstance(need, Evaluate) else "fp32"
        for name, need in job.evaluations[0].items()
    }
    result = {
        "year": job.year,
        "method": job.method,
        "corpora": [
            {"year": draw.dataset or study.releases[draw.position].year, "set": draw.set_name} for draw in draws
        ],
        "start_from": study.config.model.start_from or None,
        **{name: value for name, value in seeds[0].items() if name != "seed"},
        "seeds": seeds,
        **origin_of(study, test_sets, job.tallies["validation"].receipt(), settings),
    }
    write_document(job.output, "result", result)


def _stratified(evaluation: Evaluate | Losses, queries: QuerySet, levels: Indices) -> Document:
    if isinstance(evaluation, Losses):
        return strata.perplexity_by_stratum(read_losses(evaluation.folder()), levels)
    if isinstance(evaluation.data, ReadProbe):
        return strata.probe_by_stratum(evaluation.folder(), queries, levels)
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
