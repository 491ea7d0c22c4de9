"""The rules `leakage_pfam`, `leakage_proteins` and `leakage_label`: the study's proteins and their true domains."""

from collections.abc import Iterator

import pyarrow as pa

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.contracts import RECORDS
from plmflow.core.fingerprint import fingerprint
from plmflow.core.seals import checked
from plmflow.corpus.protein_set import ProteinSet
from plmflow.corpus.validation_set import MAX_RECORDS, ValidationSet
from plmflow.dag.leakage_nodes import Label, ReadPfam, StoreMonitored, StoreProteins
from plmflow.dag.study import Study
from plmflow.domains.labels import Labels
from plmflow.domains.pfam import Pfam
from plmflow.jobs import origins
from plmflow.ledger.layer import Layer
from plmflow.sources.reader import SourceReader


def run(job: ReadPfam | StoreProteins | StoreMonitored | Label, study: Study, allocation: Allocation) -> None:
    match job:
        case ReadPfam():
            folder = _read_pfam(job, study).folder
        case StoreProteins():
            # The source's folder is named by its contents.
            folder = paths.DOMAINS / "proteins" / fingerprint(job.source.folder().as_posix(), job.file_name)
            ProteinSet.store(folder, _records(job, allocation))
        case StoreMonitored():
            rows = ProteinSet.open(job.proteins.folder()).first(MAX_RECORDS)
            unknown = [pa.nulls(len(rows), pa.int32())] * 2
            records = pa.table([rows["identifier"], rows["sequence"], *unknown], schema=RECORDS)
            folder = ValidationSet.store(records.to_batches(), paths.VALIDATION_SETS).folder
        case Label():
            labels = labels_of(job)
            labels.write(allocation.threads, job.index, job.count)
            folder = labels.folder
    job.write_receipt(folder=folder)


def labels_of(job: Label) -> Labels:
    return Labels(paths.DOMAINS / "labels", ProteinSet.open(job.proteins.folder()), Pfam.open(job.pfam.folder()))


def _read_pfam(job: ReadPfam, study: Study) -> Pfam:
    downloads = job.profiles, job.clans
    checksums = [[file["md5"] for file in download.receipt()["files"]] for download in downloads]
    folder = paths.DOMAINS / "pfam" / fingerprint(checksums)
    if not folder.exists():
        for download in downloads:
            origins.require_files(download, study)
    return Pfam.store(folder, job.profiles.files(), job.clans.files())


def _records(job: StoreProteins, allocation: Allocation) -> Iterator[pa.RecordBatch]:
    if job.file_name:
        yield from SourceReader([checked(job.source.folder() / job.file_name)], threads=allocation.threads)
    else:
        yield from Layer.open(job.source.folder()).new_sequences()
