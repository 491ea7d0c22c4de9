"""What the jobs do that fetch and store a benchmark's data, and score checkpoints on it."""

import logging
from pathlib import Path

from plmflow.benchmarks.config import BENCHMARKS, BenchmarkStudy
from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.downloads import download
from plmflow.benchmarks.evaluation import evaluate, read_benchmark
from plmflow.benchmarks.plan import Evaluate, ReadBenchmark, ReadProbe, Snapshots
from plmflow.benchmarks.probes import PROBE
from plmflow.benchmarks.proteingym.metrics import METRICS
from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.core.locations import is_url
from plmflow.core.locks import locked
from plmflow.ledger import source_checksums
from plmflow.ledger.plan import Download
from plmflow.models.files import expects_whole, read_config
from plmflow.pipeline.study import signature_of
from plmflow.sources.fetch import fetch_files
from plmflow.sources.reader import SourceReader
from plmflow.training.plan import Decay, base_of
from plmflow.training.run import SNAPSHOTS

log = logging.getLogger(__name__)


def read_data(job: ReadBenchmark, study: BenchmarkStudy, allocation: Allocation) -> None:
    job.write_receipt(folder=source_checksums.made_once(f"benchmark-{job.key}", lambda: _read(job, study).folder))


def read_probe(job: ReadProbe, study: BenchmarkStudy, allocation: Allocation) -> None:
    def read() -> Path:
        if Path(job.source).exists():
            _require_unchanged(job, study)
        config = study.config.benchmarks.probes[job.name]
        return read_benchmark(PROBE.name, Path(job.source), paths.BENCHMARKS, config, allocation).folder

    job.write_receipt(folder=source_checksums.made_once(f"benchmark-{job.key}", read))


def _read(job: ReadBenchmark, study: BenchmarkStudy) -> BenchmarkData:
    source = Path(job.source) if job.source else paths.DOWNLOADS / job.name
    if not job.source:
        with locked(source):
            download(job.name, BENCHMARKS[job.name].downloads(), source, study.config.sources)
    elif not source.is_dir():
        remedy = "Correct the path, which starts from the working directory, or leave it empty to download the data."
        raise InputError(source, f"there is no folder here, and it is benchmarks.{job.name}.source", remedy)
    else:
        _require_unchanged(job, study)
    if not job.proteins:
        return read_benchmark(job.name, source, paths.BENCHMARKS)
    files = _validation_files(job.proteins.download, study)
    records = list(SourceReader(files, whole_headers=True))
    return read_benchmark(job.name, source, paths.BENCHMARKS, records, study.config.validation.seed)


def _require_unchanged(job: ReadBenchmark, study: BenchmarkStudy) -> None:
    if signature_of(job.source) != study.signatures[job.source]:
        raise InputError(job.source, "it changed after this run was planned", "Run the same command again.")


def _validation_files(job: Download, study: BenchmarkStudy) -> list[Path]:
    """Find the validation set's source, and fetch it again if it is gone, since the stored set has no headers."""
    source_checksums.require_unchanged(job, study)
    known, files = source_checksums.recall(job) or [], []
    for number, location in enumerate(job.locations):
        own = [file for position, file in enumerate(known) if file.get("location", position) == number]
        found = [Path(file["path"]) for file in own]
        if not is_url(location) or not all(path.exists() for path in found):
            md5, folder = own[0]["md5"] if len(own) == 1 else None, job.download_folder / str(number)
            found = [file.path for file in fetch_files(location, md5, job.source.release, folder, study.config.sources)]
        files += found
    return files


_OF_EVERY_POINT = (
    "complete",
    "missing",
    "partial",
    "verified",
    "simulated",
    "data",
    "window",
    "precision",
    "settings",
    "tools",
)


def score_checkpoints(job: Evaluate | Snapshots, study: BenchmarkStudy, allocation: Allocation) -> None:
    data = BenchmarkData(job.data.folder())
    config = study.config.benchmarks.of(job.data.name)
    if isinstance(job, Evaluate):
        checkpoint, base = job.model.checkpoint(), base_of(job.model) if job.data.proteins else None
        frame_as_whole = bool(
            base and expects_whole(base.checkpoint(), job.length or read_config(checkpoint).max_length)
        )
        evaluation = evaluate(checkpoint, data, config, paths.EVALUATIONS, allocation, job.length, frame_as_whole)
        job.write_receipt(folder=evaluation.folder, blocks={job.data.name: evaluation.block()})
        return
    points, block = [], {}
    for step, (phase, checkpoint) in _checkpoints_of(job.run).items():
        log.info("scoring step %d", step)
        block = evaluate(checkpoint, data, config, paths.EVALUATIONS, allocation).block()
        points.append({"step": step, "phase": phase, **{metric: block[metric] for metric in METRICS}})
    job.write_receipt(points=points, **{name: block[name] for name in _OF_EVERY_POINT})


def _checkpoints_of(decay: Decay) -> dict[int, tuple[str, Path]]:
    """List the snapshots that were really kept, since `snapshot_steps` may have changed after the run."""
    found: dict[int, tuple[str, Path]] = {}
    for job in filter(None, (decay.parent, decay)):
        for snapshot in (job.folder() / SNAPSHOTS).glob("[0-9]*"):
            found[int(snapshot.name)] = job.phase.kind, snapshot
    found[decay.phase.steps.stop] = decay.phase.kind, decay.checkpoint()
    return dict(sorted(found.items()))
