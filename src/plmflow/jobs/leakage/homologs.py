"""The rule `leakage_homologs`: the test set's homologs, in some shards of the split's input or of the control."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.fingerprint import fingerprint
from plmflow.core.parquet import read_stored
from plmflow.corpus.protein_set import ProteinSet, shard_name
from plmflow.dag.leakage_nodes import FindHomologs
from plmflow.dag.study import Study
from plmflow.homology.cascade import Cascade
from plmflow.homology.pieces import storing_piece, versions_in
from plmflow.jobs.data.split import split_of
from plmflow.splits.filter import shard_files
from plmflow.splits.homologs import homologs_among, removed_homologs

log = logging.getLogger(__name__)

_ROOT = paths.DOMAINS / "homologs"

Searches = dict[str, Callable[[Cascade], pa.Table]]


def run(job: FindHomologs, study: Study, allocation: Allocation) -> None:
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
    """Of all the jobs that share the search."""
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
