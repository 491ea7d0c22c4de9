"""`plmflow split`. For FASTA, it takes the workflow's own steps one after another."""

import logging
import os
import shutil
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from plmflow.cli.flags import allocation_from, settings_from
from plmflow.cli.tables import write_rows
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import replacing
from plmflow.core.checksums import checksum_of
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.locks import locked
from plmflow.core.tables import inert
from plmflow.homology.cascade import Cascade
from plmflow.homology.searcher import require_program
from plmflow.sources.expectations import Expectations
from plmflow.sources.labelled import Table, read_table, require_table
from plmflow.splits.choose import choose
from plmflow.splits.clusters import CLUSTERED, write_clusters
from plmflow.splits.config import SplitSettings
from plmflow.splits.filter import filter_shards
from plmflow.splits.report import (
    FILE_NAMES,
    REPORT,
    audit_split,
    criterion,
    make_report,
    output_files,
)
from plmflow.splits.sets import write_sets
from plmflow.splits.split import Collection, Split
from plmflow.splits.table.config import TableSettings

log = logging.getLogger(__name__)

_TABLE = "split.csv"


def run(arguments: Namespace) -> None:
    settings = settings_from(arguments, SplitSettings)
    allocation = allocation_from(arguments)
    out = arguments.out
    for path in filter(None, (arguments.fasta, arguments.test_set)):
        _check_input(path, out)
    if arguments.test_set and arguments.test is not None:
        raise InputError("--test", "--test-set already gives the test set", "Give one of the two.")
    own, column = settings_from(arguments, TableSettings), arguments.sequence_column
    if table := (require_table if own.model_dump(exclude_defaults=True) else read_table)(arguments.fasta, column):
        _split_table(table, settings, own, allocation, arguments)
    else:
        _split_fasta(settings, allocation, arguments)


def _split_fasta(settings: SplitSettings, allocation: Allocation, arguments: Namespace) -> None:
    out = arguments.out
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


def _split_table(
    table: Table, settings: SplitSettings, own: TableSettings, allocation: Allocation, arguments: Namespace
) -> None:
    # SciPy is slow to import.
    from plmflow.splits.table.report import split_table

    if arguments.test_set:
        remedy = "List the rows that are homologs of those proteins with 'plmflow audit', or split a FASTA file."
        raise InputError("--test-set", "a table's own rows make all of its sets", remedy)
    if own.folds and (arguments.valid or arguments.test or arguments.test_identity):
        raise InputError("--folds", "folds take the place of --valid and --test", "Leave out those sets' flags.")
    if settings.method != "components" or settings.test_clustering != "mmseqs":
        log.warning("--method and --test-clustering do not apply to a table")
    split = split_table(table, settings, own, allocation)
    if table.index_of(split.column) is not None:
        log.info("the table's own column '%s' is kept as 'input_%s'", split.column, split.column)
    if formula := next((cell for row in table.rows for cell in row if inert(cell) != cell), None):
        log.warning("a spreadsheet would run cells such as %r, so each is written with a ' before it", formula[:40])
    _clear(arguments.out)
    with replacing(arguments.out / _TABLE) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, table.with_columns([split.column], ([cell] for cell in split.cells)), ",")
    write_document(arguments.out / REPORT, "result", split.report)
    for name, of in split.report["sets"].items():
        median, highest = of["nearest_identity"].values()
        log.info(
            "%s: %s rows. Identity to the nearest in another: median %.0f%%, highest %.0f%%",
            *(f"fold {name}" if own.folds else name, f"{of['rows']:,}", 100 * median, 100 * highest),
        )
    bridging, thinned = split.report["removed"].values()
    counts = f"{len(table.rows) - bridging - thinned:,} kept, {bridging:,} removed to cut a family that was too large"
    counts += f", {thinned:,} thinned out" if thinned else ""
    _summarise(f"{len(table.rows):,} rows: {counts}", split.report, arguments.out)


def _clear(out: Path) -> None:
    """Remove an earlier split, its report first, so that no file of it is ever taken for part of the new one."""
    # Without a report of ours, files with these names are the user's own.
    with suppress(InputError):
        read_document(out / REPORT, "result")
        for name in (REPORT, _TABLE, *FILE_NAMES):
            (out / name).unlink(missing_ok=True)
    (out / REPORT).unlink(missing_ok=True)


def _summarise(counts: str, report: Document, out: Path) -> None:
    scope = " (on a sample)" if report["audit"].get("is_sample") else ""
    log.info("%s. Audit%s: %s. See %s", counts, scope, report["audit"]["verdict"], out / REPORT)


def _check_input(path: Path, out: Path) -> None:
    if not path.is_file():
        raise InputError(
            path, "there is no such file", "Give the path of a FASTA file or a table; it cannot be a pipe."
        )
    if out.exists() and not out.is_dir():
        raise InputError(out, "it is a file", "Give a folder for --out.")
    if any((out / name).exists() and path.samefile(out / name) for name in (*FILE_NAMES, _TABLE)):
        raise InputError(path, "the split would overwrite it", "Give another folder for --out.")


def _collect(path: Path, work: Path, allocation: Allocation) -> Collection:
    return Collection.build(work / checksum_of(path), [path], "uniref100", Expectations(), allocation)


def _publish(split: Split, out: Path) -> None:
    report = make_report(split, simulated=False)
    _clear(out)
    for file in output_files(split):
        with replacing(out / file.name) as draft:
            try:
                os.link(file, draft)
            except OSError:
                shutil.copyfile(file, draft)
    write_document(out / REPORT, "result", report)
    sizes = report["sizes"]
    counts = ", ".join(f"{name} {sizes[name]:,}" for name in ("input", "train", "valid", "test", "removed"))
    thinned = [f"{sizes[f'{name}_full'] - sizes[name]:,} that are only in {name}.full.fasta" for name in CLUSTERED]
    _summarise(f"{counts}; thinned out: {' and '.join(thinned)}", report, out)
