"""What the jobs do that find and count a test set's relatives in the ledger. None needs a model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.plan import ReadBenchmark
from plmflow.benchmarks.subsets import held_out_proteins
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, write_document
from plmflow.exposure.bands import first_releases
from plmflow.exposure.config import BANDS, Criteria, ExposureStudy, counting_settings
from plmflow.exposure.draws import draws_behind
from plmflow.exposure.plan import ExposureTable, FindRelatives, ReadQueries, Tally, Timeline
from plmflow.exposure.queries import QuerySet, members_of
from plmflow.exposure.relatives import Relatives
from plmflow.exposure.search import search_layer
from plmflow.exposure.table import Section, write_table
from plmflow.exposure.tally import tally_once
from plmflow.exposure.temporal import candidates_of
from plmflow.homology.hit_store import program_version
from plmflow.ledger import source_checksums
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import Layer
from plmflow.ledger.plan import Download, Ingest, releases_behind
from plmflow.pipeline.job import Job
from plmflow.pipeline.study import provenance
from plmflow.sources.reader import SourceReader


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
    layers = [Layer.open(search.layer.folder()) for search in job.searches]
    hits, leaks = ([search.folder() for search in searches] for searches in (job.searches, job.decontamination))
    job.write_receipt(folder=tally_once(layers, hits, leaks, study.config, allocation), **searched(job.searches))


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
    """Of one test set's searches."""
    tools = dict.fromkeys(searches[-1].receipt()["tools"], program_version(*(job.folder() for job in searches)))
    return {"releases": releases_behind(job.layer for job in searches), "tools": tools}


def origin_of(
    study: ExposureStudy, test_sets: Mapping[str, Job], search: Document, settings: Document, **more: object
) -> Document:
    """The keys `simulated` and `provenance`. `search` is from `searched`, and `more` are further inputs."""
    about = {name: {"proteins": job.folder().name, **job.receipt()["about"]} for name, job in test_sets.items()}
    inputs = {"test_sets": about, "releases": search["releases"], **more}
    origin = provenance(study, inputs, Criteria.of(study.config).deciding() | settings)
    origin["tools"] |= search["tools"]
    origin["simulated"] = study.config.simulated or any(of.get("simulated") for of in about.values())
    return {"simulated": origin["simulated"], "provenance": origin}
