"""What a split's jobs do. They are the steps of `plmflow split`."""

import os
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.documents import write_document
from plmflow.ledger import source_checksums
from plmflow.ledger.layer import Layer
from plmflow.ledger.plan import Download
from plmflow.sources.expectations import Expectations
from plmflow.splits.choose import choose
from plmflow.splits.clusters import clusters_folder, write_clusters
from plmflow.splits.config import SplitStudy
from plmflow.splits.filter import filter_shards, shard_files
from plmflow.splits.plan import Audit, Choose, Cluster, Filter, Report, Write
from plmflow.splits.report import audit_file, audit_split, make_report, output_files
from plmflow.splits.sets import sets_folder, write_sets
from plmflow.splits.split import Collection, Split

Step = Choose | Filter | Write | Cluster | Audit | Report


def run_step(job: Step, study: SplitStudy, allocation: Allocation) -> None:
    if isinstance(job, Choose):
        collections = [_collect(download, study, allocation) for download in job.downloads]
        collections += [Collection(Layer.open(job.given.folder()))] if job.given else []
        split = Split(paths.SPLITS, job.config, *collections)
        choose(split, allocation)
        shard_files(split)
        job.write_receipt(folder=split.folder, collections=[str(each.layer.folder) for each in collections])
        return
    split = split_of(job.choice)
    match job:
        case Filter():
            filter_shards(split, allocation, job.index, job.choice.config.jobs)
            job.write_receipt(folder=split.folder)
        case Write():
            write_sets(split, allocation)
            job.write_receipt(folder=sets_folder(split))
        case Cluster():
            write_clusters(split, job.set_name, allocation)
            job.write_receipt(folder=clusters_folder(split, job.set_name))
        case Audit():
            audit_split(split, allocation)
            job.write_receipt(folder=audit_file(split))
        case Report():
            _link_beside(job.output, output_files(split))
            write_document(job.output, "result", make_report(split, study.config.simulated))


def split_of(choice: Choose) -> Split:
    collections = [Collection(Layer.open(Path(folder))) for folder in choice.receipt()["collections"]]
    return Split(paths.SPLITS, choice.config, *collections)


def _collect(download: Download, study: SplitStudy, allocation: Allocation) -> Collection:
    folder = source_checksums.collection_folder(download, download.receipt()["files"])
    if not folder.exists():
        source_checksums.require_files(download, study)
    expected = Expectations(download.source.release, download.source.records)
    return Collection.build(folder, download.files(), download.database, expected, allocation)


def _link_beside(report: Path, files: list[Path]) -> None:
    report.parent.mkdir(parents=True, exist_ok=True)
    for file in files:
        link = report.with_name(file.name)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(file, report.parent))
