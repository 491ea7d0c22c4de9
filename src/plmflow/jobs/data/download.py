"""The rule `download`: a source, verified and on disk, unless its layer exists."""

from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document
from plmflow.core.locations import is_url, split_list
from plmflow.core.locks import locked
from plmflow.dag.nodes import Download
from plmflow.dag.study import Study
from plmflow.jobs import origins
from plmflow.sources.fetch import fetch_file, fetch_release


def run(job: Download, study: Study, allocation: Allocation) -> None:
    if origins.recall(job):
        _recognise_local_sources(job.previous, study)
    with locked(job.download_folder):
        files = origins.recall(job)
        if files and job.locations:
            # The same contents may now be at another path.
            files = [
                file if is_url(location) else file | {"path": location}
                for file, location in zip(files, job.locations, strict=True)
            ]
        if not files or not (origins.was_read(job) or _need_no_fetching(job, files)):
            files = _fetch_and_remember(job, study)
    job.write_receipt(files=files)


def _recognise_local_sources(job: Download | None, study: Study) -> None:
    """An earlier file that was only touched must be known for the same, or this layer would seem not to exist."""
    while job:
        if job.locations and not any(map(is_url, job.locations)):
            with locked(job.download_folder):
                if not origins.recall(job):
                    _fetch_and_remember(job, study)
        job = job.previous


def _fetch_and_remember(job: Download, study: Study) -> list[Document]:
    files = _fetch(job, study)
    origins.require_unchanged(job, study)
    origins.remember(job, files)
    return files


def _need_no_fetching(job: Download, files: list[Document]) -> bool:
    """A local file that is gone cannot be fetched; whoever needs it will say so."""
    is_local = [not is_url(location) for location in job.locations] or [False]
    return all(local or Path(file["path"]).exists() for file, local in zip(files, is_local, strict=True))


def _fetch(job: Download, study: Study) -> list[Document]:
    folder = job.download_folder
    settings = study.config.sources
    release = job.source.release
    checksums: list[str | None] = [*split_list(job.source.md5)] or [None] * max(1, len(job.locations))
    fetched = [
        fetch_file(location, checksums[index], release, folder / str(index), settings)
        for index, location in enumerate(job.locations)
    ] or [fetch_release(job.database, release, checksums[0], folder, settings, job.source.records)]
    return [{"path": str(file.path), "md5": file.md5, "stated_records": file.stated_records} for file in fetched]
