"""The rules `split_*`: the steps of `plmflow split`, as jobs."""

import os
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.documents import write_document
from plmflow.dag import splits
from plmflow.dag.nodes import Download
from plmflow.dag.study import Study
from plmflow.jobs import origins
from plmflow.ledger.layer import Layer
from plmflow.sources.expectations import Expectations
from plmflow.splits.audit import audit_file, audit_split
from plmflow.splits.choose import choose
from plmflow.splits.clusters import clusters_folder, write_clusters
from plmflow.splits.collection import Collection
from plmflow.splits.filter import filter_shards, shard_files
from plmflow.splits.report import make_report, output_files
from plmflow.splits.sets import sets_folder, write_sets
from plmflow.splits.split import Split

Step = splits.Choose | splits.Filter | splits.Write | splits.Cluster | splits.Audit | splits.Report


def run(job: Step, study: Study, allocation: Allocation) -> None:
    if isinstance(job, splits.Choose):
        collections = [_collect(download, study, allocation) for download in job.downloads]
        split = Split(paths.SPLITS, job.config, *collections)
        choose(split, allocation)
        shard_files(split)
        job.write_receipt(folder=split.folder, collections=[str(each.layer.folder) for each in collections])
        return
    split = split_of(job.choice)
    match job:
        case splits.Filter():
            filter_shards(split, allocation, job.index, job.choice.config.jobs)
            job.write_receipt(folder=split.folder)
        case splits.Write():
            write_sets(split, allocation)
            job.write_receipt(folder=sets_folder(split))
        case splits.Cluster():
            write_clusters(split, job.set_name, allocation)
            job.write_receipt(folder=clusters_folder(split, job.set_name))
        case splits.Audit():
            audit_split(split, allocation)
            job.write_receipt(folder=audit_file(split))
        case splits.Report():
            _link_beside(job.output, output_files(split))
            write_document(job.output, "result", make_report(split, study.config.simulated))


def split_of(choice: splits.Choose) -> Split:
    collections = [Collection(Layer.open(Path(folder))) for folder in choice.receipt()["collections"]]
    return Split(paths.SPLITS, choice.config, *collections)


def _collect(download: Download, study: Study, allocation: Allocation) -> Collection:
    folder = origins.collection_folder(download, download.receipt()["files"])
    if not folder.exists():
        origins.require_files(download, study)
    expected = Expectations(download.source.release, download.source.records)
    return Collection.build(folder, download.files(), download.database, expected, allocation)


def _link_beside(report: Path, files: list[Path]) -> None:
    report.parent.mkdir(parents=True, exist_ok=True)
    for file in files:
        link = report.with_name(file.name)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(file, report.parent))
