"""What the ledger's jobs do: fetch a source, read it into a layer, and count that layer's sets."""

import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, write_document
from plmflow.core.locations import files_matching, is_url, split_list
from plmflow.core.locks import locked
from plmflow.ledger import source_checksums
from plmflow.ledger.config import LedgerStudy
from plmflow.ledger.database import connect
from plmflow.ledger.files import REJECTED
from plmflow.ledger.ingest import build_layer
from plmflow.ledger.layer import Layer, with_ancestors
from plmflow.ledger.plan import Download, Ingest, Summary, rejected_records_error, releases_behind
from plmflow.ledger.sets import summarise
from plmflow.pipeline.study import provenance
from plmflow.sources.expectations import Expectations
from plmflow.sources.fetch import Fetched, fetch_files, fetch_release
from plmflow.sources.reader import OnMalformed, SourceReader, refuse

log = logging.getLogger(__name__)


def download(job: Download, study: LedgerStudy, allocation: Allocation) -> None:
    if source_checksums.recall(job):
        _recognise_local_sources(job.previous, study)
    with locked(job.download_folder):
        files = source_checksums.recall(job)
        if files and job.locations:
            files = list(_at_present_paths(files, job.locations))
        if not files or not (source_checksums.was_read(job) or _need_no_fetching(job, files)):
            files = _fetch_and_remember(job, study)
    job.write_receipt(files=files)


def _at_present_paths(files: list[Document], locations: list[str]) -> Iterator[Document]:
    """Correct the paths of local files, since the same contents may have been seen elsewhere."""
    for number, location in enumerate(locations):
        own = [file for position, file in enumerate(files) if file.get("location", position) == number]
        present = [] if is_url(location) else files_matching(location)
        for position, file in enumerate(own):
            yield file | {"location": number} | ({"path": present[position]} if len(present) == len(own) else {})


def _recognise_local_sources(job: Download | None, study: LedgerStudy) -> None:
    """Checksum earlier files that were only touched, or else this layer would seem not to exist."""
    while job:
        if job.locations and not any(map(is_url, job.locations)):
            with locked(job.download_folder):
                if not source_checksums.recall(job):
                    _fetch_and_remember(job, study)
        job = job.previous


def _fetch_and_remember(job: Download, study: LedgerStudy) -> list[Document]:
    files = _fetch(job, study)
    source_checksums.require_unchanged(job, study)
    source_checksums.remember(job, files)
    return files


def _need_no_fetching(job: Download, files: list[Document]) -> bool:
    """Tell whether no download is needed. A local file that is gone is reported by the job that needs it."""
    is_local = [not is_url(location) for location in job.locations] or [False]
    return all(is_local[file.get("location", 0)] or Path(file["path"]).exists() for file in files)


def _fetch(job: Download, study: LedgerStudy) -> list[Document]:
    folder, settings, release = job.download_folder, study.config.sources, job.source.release
    checksums = dict(enumerate(split_list(job.source.md5)))
    if not job.locations:
        return [
            _described(fetch_release(job.database, release, checksums.get(0), folder, settings, job.source.records))
        ]
    files = []
    for number, location in enumerate(job.locations):
        is_index = number >= len(job.locations) - job.indexes
        # Other releases share the folder, and each has its own index.
        own_folder = folder / (f"{job.origin}-{number}" if is_index else str(number))
        fetched = fetch_files(location, checksums.get(number), release, own_folder, settings)
        files += [_described(file) | {"location": number, "is_index": is_index} for file in fetched]
    return files


def _described(file: Fetched) -> Document:
    return {"path": str(file.path), "md5": file.md5, "stated_records": file.stated_records}


def ingest(job: Ingest, study: LedgerStudy, allocation: Allocation) -> None:
    source = job.download
    sets_aside = study.config.ledger.malformed == "set_aside"
    parent = job.parent.folder() if job.parent else None

    def read(set_aside: OnMalformed) -> SourceReader:
        source_checksums.require_files(source, study)
        return SourceReader(
            source.files(),
            database=source.database,
            threads=allocation.threads,
            expectations=_expectations(source),
            on_malformed=set_aside if sets_aside else refuse,
            columns=source.columns,
            index=source.files(of_index=True),
            with_clusters=True,
        )

    layer = build_layer(
        source_checksums.layer_folder(source, source.receipt()["files"], parent), parent, read, allocation
    )
    # The layer may be older than the row's count and the policy.
    _expectations(source).check_count(layer.read + layer.rejected, f"the source of {job.label}")
    _report_rejected(layer, job.label, sets_aside)
    log.info("%s: %s records, %s new sequences", job.label, f"{layer.records:,}", f"{layer.sequences:,}")
    job.write_receipt(folder=layer.folder)
    if not study.config.sources.keep_archives:
        _drop_unless_needed(source.download_folder, job.every_download)


def _drop_unless_needed(folder: Path, downloads: list[Download]) -> None:
    if all(source_checksums.was_read(job) for job in downloads if job.download_folder == folder):
        shutil.rmtree(folder, ignore_errors=True)


def _expectations(source: Download) -> Expectations:
    stated = source.receipt()["files"][0]["stated_records"]
    if stated and not source.source.records:
        return Expectations(source.source.release, stated, "the mirror's relnotes.txt")
    return Expectations(source.source.release, source.source.records)


def _report_rejected(layer: Layer, label: str, sets_aside: bool) -> None:
    if layer.rejected and not sets_aside:
        raise rejected_records_error(layer.folder, label, layer.rejected)
    if layer.rejected:
        log.warning("%s: %d malformed records were set aside; see %s", label, layer.rejected, layer.folder / REJECTED)


def summary(job: Summary, study: LedgerStudy, allocation: Allocation) -> None:
    settings = study.config.ledger
    with connect(allocation) as connection:
        counts = summarise(connection, with_ancestors(job.layer.folder()), settings)
    if counts["mass_removal"]:
        log.warning(
            "%s lost %.0f%% of the records of the release before. Check that its source is whole. "
            "To unlearn what it lost, list it in ledger.unlearn_mass_removals.",
            job.label,
            100 * counts["lost_fraction"],
        )
    inputs = {"releases": releases_behind(job.layer.history)}
    origin = provenance(study, inputs, settings.model_dump(include={"identity", "multiplicity"}), ["duckdb"])
    heading = {
        "year": job.label,
        "release": job.layer.download.source.release,
        "simulated": study.config.simulated,
    }
    write_document(job.output, "result", {**heading, **counts, "provenance": origin})
