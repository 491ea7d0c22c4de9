"""The rule `exposure_set`: the proteins whose relatives are looked for."""

from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.dag.benchmarks import ReadBenchmark
from plmflow.dag.exposure_nodes import ReadQueries
from plmflow.dag.nodes import Download, Ingest
from plmflow.dag.study import Study
from plmflow.evaluation.benchmark_data import BenchmarkData
from plmflow.evaluation.subsets import held_out_proteins
from plmflow.exposure.criteria import Criteria
from plmflow.exposure.queries import QuerySet, members_of
from plmflow.exposure.temporal import candidates_of
from plmflow.jobs import origins
from plmflow.ledger.database import connect
from plmflow.ledger.layer import Layer
from plmflow.sources.reader import SourceReader


def run(job: ReadQueries, study: Study, allocation: Allocation) -> None:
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


def _read_file(download: Download, study: Study) -> Path:
    def read() -> Path:
        origins.require_files(download, study)
        return QuerySet.of(members_of(SourceReader(download.files())), download.source.source).store()

    return origins.made_once(origins.name_by_contents("test-set", download.receipt()["files"]), read)
