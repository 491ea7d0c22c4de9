"""The rule `benchmark_data`: a benchmark fetched if need be, checked, and stored."""

from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.core.locations import is_url
from plmflow.core.locks import locked
from plmflow.dag.benchmarks import ReadBenchmark
from plmflow.dag.nodes import Download
from plmflow.dag.study import Study, signature_of
from plmflow.evaluation.benchmark_data import BenchmarkData
from plmflow.evaluation.benchmarks import read_benchmark
from plmflow.evaluation.downloads import download
from plmflow.evaluation.lineages.data import read_lineages
from plmflow.jobs import origins
from plmflow.sources.fetch import fetch_file
from plmflow.sources.reader import SourceReader


def run(job: ReadBenchmark, study: Study, allocation: Allocation) -> None:
    job.write_receipt(folder=origins.made_once(f"benchmark-{job.key}", lambda: _read(job, study).folder))


def _read(job: ReadBenchmark, study: Study) -> BenchmarkData:
    source = Path(job.source) if job.source else paths.DOWNLOADS / job.name
    if not job.source:
        with locked(source):
            download(job.name, source, study.config.sources)
    elif not source.is_dir():
        remedy = "Correct the path, which starts from the working directory, or leave it empty to download the data."
        raise InputError(source, f"there is no folder here, and it is benchmarks.{job.name}.source", remedy)
    elif signature_of(job.source) != study.signatures[job.source]:
        raise InputError(source, "it changed after this run was planned", "Run the same command again.")
    if not job.proteins:
        return read_benchmark(job.name, source, paths.BENCHMARKS)
    files = _validation_files(job.proteins.download, study)
    records = list(SourceReader(files, whole_headers=True))
    return read_lineages(source, records, study.config.validation.seed, paths.BENCHMARKS)


def _validation_files(job: Download, study: Study) -> list[Path]:
    """The stored validation set has no headers, so its source is read again, and fetched again if it is gone."""
    origins.require_unchanged(job, study)
    known = origins.recall(job) or []
    files = [Path(file["path"]) for file in known]
    for index, location in enumerate(job.locations):
        if not is_url(location) or not files[index].exists():
            folder = job.download_folder / str(index)
            files[index] = fetch_file(
                location, known[index]["md5"], job.source.release, folder, study.config.sources
            ).path
    return files
