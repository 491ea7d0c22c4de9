"""The rule `ingest`: a release or a dataset becomes a layer."""

import logging
import shutil
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.dag.nodes import Download, Ingest
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.dag.upkeep import rejected_records_error
from plmflow.jobs import origins
from plmflow.ledger.files import REJECTED
from plmflow.ledger.ingest import build_layer
from plmflow.ledger.layer import Layer
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import OnMalformed, SourceReader, refuse

log = logging.getLogger(__name__)


def run(job: Ingest, study: Study, allocation: Allocation) -> None:
    download = job.download
    sets_aside = study.config.ledger.malformed == "set_aside"
    parent = job.parent.folder() if job.parent else None

    def read(set_aside: OnMalformed) -> SourceReader:
        origins.require_files(download, study)
        return SourceReader(
            download.files(),
            database=download.database,
            threads=allocation.threads,
            expectations=_expectations(download),
            on_malformed=set_aside if sets_aside else refuse,
        )

    layer = build_layer(origins.layer_folder(download, download.receipt()["files"], parent), parent, read, allocation)
    # The layer may be older than the row's count and the policy.
    _expectations(download).check_count(layer.read + layer.rejected, f"the source of {job.label}")
    _report_rejected(layer, job.label, sets_aside)
    log.info("%s: %s records, %s new sequences", job.label, f"{layer.records:,}", f"{layer.sequences:,}")
    job.write_receipt(folder=layer.folder)
    if not study.config.sources.keep_archives:
        _drop_unless_needed(download.download_folder, study)


def _drop_unless_needed(folder: Path, study: Study) -> None:
    """A dataset or a split may come from the same archive."""
    downloads = (job for job in Plan(study).jobs.values() if isinstance(job, Download))
    if all(origins.was_read(job) for job in downloads if job.download_folder == folder):
        shutil.rmtree(folder, ignore_errors=True)


def _expectations(download: Download) -> Expectations:
    stated = download.receipt()["files"][0]["stated_records"]
    if stated and not download.source.records:
        return Expectations(download.source.release, stated, "the mirror's relnotes.txt")
    return Expectations(download.source.release, download.source.records)


def _report_rejected(layer: Layer, label: str, sets_aside: bool) -> None:
    if layer.rejected and not sets_aside:
        raise rejected_records_error(layer.folder, label, layer.rejected)
    if layer.rejected:
        log.warning("%s: %d malformed records were set aside; see %s", label, layer.rejected, layer.folder / REJECTED)
