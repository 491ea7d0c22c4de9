"""What the jobs do that store the study's proteins and their true domains, and build each condition's corpus."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import RECORDS, read_stored
from plmflow.core.checksums import checked
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.corpus.protein_set import ProteinSet, shard_name
from plmflow.corpus.validation_set import MAX_RECORDS, ValidationSet
from plmflow.homology.cascade import Cascade
from plmflow.homology.hit_store import storing_piece, versions_in
from plmflow.leakage.config import LeakageStudy
from plmflow.leakage.domains.labels import Labels
from plmflow.leakage.domains.pfam import Pfam
from plmflow.leakage.plan import FindHomologs, LabelDomains, Mix, ReadPfam, StoreMonitored, StoreProteins
from plmflow.ledger import source_checksums
from plmflow.ledger.database import Connection, connect, fetch_table, read_parquet, stream
from plmflow.ledger.layer import Layer
from plmflow.sources.reader import SourceReader
from plmflow.splits.filter import homologs_among, removed_homologs, shard_files
from plmflow.splits.jobs import split_of

log = logging.getLogger(__name__)


def store_data(
    job: ReadPfam | StoreProteins | StoreMonitored | LabelDomains, study: LeakageStudy, allocation: Allocation
) -> None:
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
        case LabelDomains():
            labels = labels_of(job)
            labels.write(allocation.threads, job.index, job.count)
            folder = labels.folder
    job.write_receipt(folder=folder)


def labels_of(job: LabelDomains) -> Labels:
    return Labels(paths.DOMAINS / "labels", ProteinSet.open(job.proteins.folder()), Pfam.open(job.pfam.folder()))


def _read_pfam(job: ReadPfam, study: LeakageStudy) -> Pfam:
    downloads = job.profiles, job.clans
    checksums = [[file["md5"] for file in download.receipt()["files"]] for download in downloads]
    folder = paths.DOMAINS / "pfam" / fingerprint(checksums)
    if not folder.exists():
        for download in downloads:
            source_checksums.require_files(download, study)
    return Pfam.store(folder, job.profiles.files(), job.clans.files())


def _records(job: StoreProteins, allocation: Allocation) -> Iterator[pa.RecordBatch]:
    if job.file_name:
        yield from SourceReader([checked(job.source.folder() / job.file_name)], threads=allocation.threads)
    else:
        yield from Layer.open(job.source.folder()).new_sequences()


_ROOT = paths.DOMAINS / "homologs"

Searches = dict[str, Callable[[Cascade], pa.Table]]


def find_homologs(job: FindHomologs, study: LeakageStudy, allocation: Allocation) -> None:
    folder, searches = _in_control(job) if job.proteins else _in_removed(job)
    folder.mkdir(parents=True, exist_ok=True)
    cascade = Cascade(job.choice.config, allocation)
    mine = list(searches)[job.index :: job.count]
    for done, name in enumerate(mine, start=1):
        if not (folder / name).exists():
            with storing_piece(folder / name, folder, cascade.versions()) as draft:
                pq.write_table(searches[name](cascade), draft, compression="zstd")
            log.info("searched shard %d of %d", done, len(mine))
    job.write_receipt(folder=folder, files=list(searches), tools=versions_in(folder) or cascade.versions())


def files_of(job: FindHomologs) -> list[Path]:
    """List the files of all the jobs that share the search."""
    folder = job.folder()
    return [folder / name for name in job.receipt()["files"]]


def _in_removed(job: FindHomologs) -> tuple[Path, Searches]:
    split = split_of(job.choice)

    def search(findings: Path, rows: range, cascade: Cascade) -> pa.Table:
        shard = split.source.layer.new_sequences_in(rows)
        return removed_homologs(split.drawn(), read_stored(findings), shard, cascade)

    return _ROOT / split.folder.name, {
        path.name: partial(search, path, rows) for path, rows in shard_files(split).items()
    }


def _in_control(job: FindHomologs) -> tuple[Path, Searches]:
    assert job.proteins
    test = ProteinSet.open(job.test.folder())
    proteins = ProteinSet.open(job.proteins.folder())

    def search(index: int, cascade: Cascade) -> pa.Table:
        return homologs_among(proteins.shard(index), test.first(test.sequences), cascade)

    settings = job.choice.config.criterion()
    folder = _ROOT / fingerprint(test.digest, proteins.digest, proteins.shards, settings)
    return folder, {shard_name(index): partial(search, index) for index in range(proteins.shards)}


def build_corpus(job: Mix, study: LeakageStudy, allocation: Allocation) -> None:
    base = ProteinSet.open(job.base.folder())
    leak = [job.leak.folder().name, job.condition.model_dump()] if job.leak else None
    folder = paths.CORPORA / fingerprint(base.digest, leak)
    if not folder.exists():
        with connect(allocation) as connection:
            rows = f"SELECT hi, lo, sequence, 1 AS weight FROM {read_parquet(base.files())}"
            if job.leak:
                rows += f" UNION ALL SELECT hi, lo, sequence, {job.condition.copies} FROM {_leaked(job, connection)}"
            write_corpus(folder, stream(connection, f"{rows} ORDER BY hi, lo" if job.leak else rows))
    corpus = Corpus.open(folder)
    job.write_receipt(
        folder=folder,
        digest=corpus.digest,
        sequences=corpus.rows,
        leaked=corpus.rows - base.sequences,
        tools=job.leak.receipt().get("tools", {}) if job.leak else {},
    )


def _leaked(job: Mix, connection: Connection) -> str:
    assert job.leak
    if not isinstance(job.leak, FindHomologs):
        return read_parquet(ProteinSet.open(job.leak.folder()).files())
    assert job.condition.identity
    every, (low, high) = read_parquet(files_of(job.leak)), job.condition.identity
    in_range = f"identity BETWEEN {low}::DOUBLE AND {high}::DOUBLE"
    query = f"SELECT count(*) FILTER ({in_range}), count(*), min(identity), max(identity) FROM {every}"
    wanted, total, lowest, highest = (column[0].as_py() for column in fetch_table(connection, query).columns)
    place = f"{paths.CONFIG}, leakage.conditions.{job.label}"
    if not total:
        remedy = "Give the split 'method: sequences'; whole components leave no homolog outside the test set."
        raise InputError(place, "the split removed no homolog of the test set, so there is none to leak", remedy)
    if not wanted:
        cause = f"none of the test set's {total:,} homologs has an identity from {low} to {high}"
        raise InputError(place, cause, f"Widen the range: theirs go from {lowest:.2f} to {highest:.2f}.")
    return f"{every} WHERE {in_range}"
