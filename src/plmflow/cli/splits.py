"""`plmflow split`, which takes the workflow's own steps one after another, and `plmflow audit`."""

import logging
import os
import shutil
import sys
from argparse import Namespace
from pathlib import Path

from plmflow.cli.flags import allocation_from, settings_from
from plmflow.cli.tables import write_rows
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import replacing
from plmflow.core.checksums import checksum_of
from plmflow.core.documents import write_document
from plmflow.core.errors import InputError, until_the_reader_stops
from plmflow.core.locks import locked
from plmflow.homology.cascade import Cascade
from plmflow.homology.config import HomologyConfig
from plmflow.homology.searcher import require_program
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import SourceReader
from plmflow.splits.choose import choose
from plmflow.splits.clusters import CLUSTERED, write_clusters
from plmflow.splits.config import SplitSettings
from plmflow.splits.filter import filter_shards
from plmflow.splits.report import (
    FILE_NAMES,
    REPORT,
    audit_split,
    criterion,
    cross_matches,
    in_blocks,
    make_report,
    output_files,
)
from plmflow.splits.sets import write_sets
from plmflow.splits.split import Collection, Split

log = logging.getLogger(__name__)


def run_split(arguments: Namespace) -> None:
    settings = settings_from(arguments, SplitSettings)
    allocation = allocation_from(arguments)
    out = arguments.out
    for path in filter(None, (arguments.fasta, arguments.test_set)):
        _check_input(path, out)
    if arguments.test_set and arguments.test is not None:
        raise InputError("--test", "--test-set already gives the test set", "Give one of the two.")
    Cascade(settings, allocation)
    require_program("mmseqs")
    # The folder is kept until the end, so that the same command resumes after a kill.
    work = out / ".plmflow" / "work"
    with locked(work):
        source = _collect(arguments.fasta, work, allocation)
        given = _collect(arguments.test_set, work, allocation) if arguments.test_set else None
        log.info("%s", criterion(settings.evalue, settings.db_size, source.layer.records) + " --db-size changes it.")
        split = Split(work, settings, source, given)
        choose(split, allocation)
        filter_shards(split, allocation)
        write_sets(split, allocation)
        log.info("clustering, then auditing")
        for name in CLUSTERED:
            write_clusters(split, name, allocation)
        audit_split(split, allocation)
        _publish(split, out)
        shutil.rmtree(work.parent)


def _check_input(path: Path, out: Path) -> None:
    if not path.is_file():
        raise InputError(path, "there is no such file", "Give the path of a FASTA file; it cannot be a pipe.")
    if out.exists() and not out.is_dir():
        raise InputError(out, "it is a file", "Give a folder for --out.")
    if any((out / name).exists() and path.samefile(out / name) for name in FILE_NAMES):
        raise InputError(path, "the split would overwrite it", "Give another folder for --out.")


def _collect(path: Path, work: Path, allocation: Allocation) -> Collection:
    return Collection.build(work / checksum_of(path), [path], "uniref100", Expectations(), allocation)


def _publish(split: Split, out: Path) -> None:
    report = make_report(split, simulated=False)
    # The report is written last, so that it is never seen beside another split's files.
    (out / REPORT).unlink(missing_ok=True)
    for file in output_files(split):
        with replacing(out / file.name) as draft:
            try:
                os.link(file, draft)
            except OSError:
                shutil.copyfile(file, draft)
    write_document(out / REPORT, "result", report)
    sizes = ", ".join(f"{name} {size:,}" for name, size in report["sizes"].items())
    scope = " (on a sample)" if report["audit"].get("is_sample") else ""
    log.info("%s. Audit%s: %s. See %s", sizes, scope, report["audit"]["verdict"], out / REPORT)


def run_audit(arguments: Namespace) -> None:
    settings = settings_from(arguments, HomologyConfig)
    cascade = Cascade(settings, allocation_from(arguments))
    # Both are read through first, so that bad input is refused before hours of searching.
    sizes = [sum(map(len, SourceReader([path]))) for path in (arguments.a, arguments.b)]
    log.info("%s", criterion(settings.evalue, settings.db_size, sum(sizes)) + " --db-size changes it.")
    found = 0
    with until_the_reader_stops():
        for a in in_blocks(SourceReader([arguments.a])):
            for b in in_blocks(SourceReader([arguments.b])):
                matches = cross_matches(a, b, cascade).to_pylist()
                found += len(matches)
                write_rows(sys.stdout, ([hit["a"], hit["b"], hit["stage"], f"{hit['evalue']:.3g}"] for hit in matches))
    log.info("%s significant matches among %s pairs", f"{found:,}", f"{sizes[0] * sizes[1]:,}")
    if found:
        sys.exit(1)
