"""Any supported source, as batches of records."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
from bs4.dammit import EncodingDetector

from plmflow.core.arrow import RECORDS
from plmflow.core.errors import InputError
from plmflow.core.locations import open_input
from plmflow.core.messages import Progress
from plmflow.core.values import Database
from plmflow.sources.archives import is_zip
from plmflow.sources.config import Columns
from plmflow.sources.containers import Stream, unwrap
from plmflow.sources.expectations import Expectations, read_note
from plmflow.sources.fasta import COMMENT_MARKS, read_fasta
from plmflow.sources.mistakes import NucleotideWatch, check_start_of_fasta, require_proteins
from plmflow.sources.records import Parsed
from plmflow.sources.tables import PARQUET_MAGIC, RowIndex, TableReader
from plmflow.sources.uniref_xml import read_entries, read_root

log = logging.getLogger(__name__)

# This is called with a malformed record's place, its identifier and what is wrong with it.
OnMalformed = Callable[[str, str, str], None]

_UNIREF_TAR = re.compile(r"(uniref\d+)\.tar(\.gz)?")
_NEVER_READ = re.compile(r"\..*|readme.*|.*\.(dtd|xsd|metalink)|uniprot_(sprot|trembl)(\.dat|\.xml|_varsplic).*", re.I)
_SEQUENCE_FILE = re.compile(r".*\.(fasta|fa|faa|fas|fsa|pep|xml|zip)(\.\w+)?", re.I)
_WEB_PAGE = re.compile(r"(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body)", re.I)
_OFFICE_MEMBERS = ("[Content_Types].xml", "app.xml", "content.xml", "manifest.xml", "styles.xml")


def refuse(place: str, identifier: str, cause: str) -> None:
    raise InputError(
        place,
        f"the record {identifier[:80]!r} {cause}",
        "Correct or remove it. In a release, 'ledger.malformed: set_aside' lists and skips such records.",
    )


class SourceReader:
    """An iterable of the records of some files, in order. It raises an error if they are not what was expected."""

    def __init__(
        self,
        paths: Sequence[Path],
        *,
        database: Database = "uniref100",
        threads: int = 1,
        expectations: Expectations | None = None,
        on_malformed: OnMalformed = refuse,
        whole_headers: bool = False,
        columns: Columns | None = None,
        index: Sequence[Path] = (),
        with_clusters: bool = False,
        numbers_rows: bool = False,
    ) -> None:
        """Prepare to read.

        With `whole_headers`, a FASTA record's identifier is its whole header line. `columns` and `index` say how to
        read a table. With `with_clusters`, a source that names its records' clusters gives those columns too. With
        `numbers_rows`, a table's other columns are ignored, and a row with no identifier is named by its number.
        """
        self._with_clusters, columns = with_clusters, columns or Columns()
        self._index = RowIndex(index, columns.row) if index else None
        self._tables = TableReader(columns, self._index, numbers_rows)
        self._whole_headers = whole_headers
        self._paths, self._database, self._threads = paths, database, threads
        self._expectations = expectations or Expectations()
        self._on_malformed = on_malformed
        self._other_databases: list[str] = []
        self.accepted = self.rejected = 0

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for path in self._paths:
            for records in self._read_file(path):
                yield records if self._with_clusters else records.select(RECORDS.names)
        if self._index:
            self._index.check_counts()
            if not self.accepted:
                raise InputError(self._paths[0], "its index lists no protein", "Check the release's index.")
        self._expectations.check_count(self.accepted + self.rejected, "; ".join(map(str, self._paths)))

    def _read_file(self, path: Path) -> Iterator[pa.RecordBatch]:
        accepted_before = self.accepted
        with open_input(path) as file:
            progress = Progress(f"reading {path.name}", path.stat().st_size)
            for stream in unwrap(file, path, self._is_wanted):
                for records in self._read_stream(stream, path):
                    self.accepted += len(records)
                    progress.update(file.tell() if file.seekable() else 1, f"{self.accepted:,} records")
                    yield records
        if self.accepted == accepted_before and self._other_databases:
            held = ", ".join(self._other_databases)
            raise InputError(path, f"it holds {held}, not {self._database}", "Choose one of those as the database.")
        if self.accepted == accepted_before and not self._index:
            raise InputError(
                path, "it holds no protein", "Give FASTA, a table, UniRef XML or one of UniProt's archives."
            )

    def _is_wanted(self, name: str) -> bool:
        if (level := _UNIREF_TAR.fullmatch(name)) and level[1] != self._database:
            self._other_databases.append(level[1])
            return False
        return is_wanted(name)

    def _read_stream(self, stream: Stream, path: Path) -> Iterator[pa.RecordBatch]:
        if stream.file_name.endswith(".release_note"):
            release, count = read_note(stream.head.decode("latin-1"), self._database)
            self._expectations.check_release(release, stream.place)
            # One file's note does not count the records of the others.
            self._expectations.learn_count(count if len(self._paths) == 1 else None, stream.place)
            return
        unit, chunks = self._parse(stream, path)
        if self._index and unit != "row":
            raise InputError(stream.place, "it has an index, and is not a table", "Leave the release's index empty.")
        first_chunks = list(islice(chunks, 2))
        require_proteins([parsed.records for parsed in first_chunks], stream.place)
        with NucleotideWatch(stream.place) as watch:
            for parsed in chain(first_chunks, chunks):
                for rejection in parsed.rejections:
                    self.rejected += 1
                    place = f"{stream.place}, {unit} {rejection.position}"
                    self._on_malformed(place, rejection.identifier, rejection.cause)
                if len(parsed.records):
                    watch.see(parsed.records)
                    yield parsed.records

    def _parse(self, stream: Stream, path: Path) -> tuple[str, Iterator[Parsed]]:
        if stream.head.startswith(PARQUET_MAGIC) and not stream.file_name:
            if not _starts_with(path, PARQUET_MAGIC):
                raise InputError(path, "Parquet cannot be read from a pipe or a wrapping", "Give the file itself.")
            return "row", self._tables.parquet(path)
        (head, is_utf16), first_line = _head_of(stream), first_line_of(stream)
        if first_line.startswith(">"):
            check_start_of_fasta(head, stream.place)
            blocks = stream.blocks()
            if is_utf16:
                blocks = map(str.encode, codecs.iterdecode(blocks, "utf-16", "replace"))
            return "line", read_fasta(blocks, stream.place, self._threads, self._whole_headers)
        if stream.file_name in _OFFICE_MEMBERS:
            raise InputError(stream.place, "it is a workbook or a word processor's file", "Save it as plain text.")
        if stream.file_name and not _SEQUENCE_FILE.fullmatch(stream.file_name):
            log.warning("%s is neither FASTA nor named as XML, and is skipped", stream.place)
            return "", iter(())
        if is_zip(stream.head):
            raise InputError(stream.place, "it is a zip within another wrapping", "Unpack the outer one first.")
        if _WEB_PAGE.match(head):
            raise InputError(
                stream.place,
                "it is an HTML page, probably a server's error",
                "Check the address and download again.",
            )
        if first_line.startswith("<"):
            if is_utf16:
                raise InputError(stream.place, "it is XML in UTF-16", "Give it as UniProt wrote it, or in UTF-8.")
            root = read_root(stream.head, stream.place)
            self._expectations.check_release(root.release, stream.place)
            return "entry", read_entries(stream.blocks(), root, stream.place, self._threads)
        if rows := self._tables.text(stream):
            return "row", rows
        raise InputError(
            stream.place,
            f"it starts with {first_line[:40]!r}, which is neither FASTA nor UniRef XML",
            "A FASTA record starts with a line like '>identifier'. "
            "A table needs a column 'sequence', or its own name for that under 'columns' or in --sequence-column.",
        )


def is_wanted(name: str) -> bool:
    return not _NEVER_READ.fullmatch(name)


def _head_of(stream: Stream) -> tuple[str, bool]:
    """Return the start of a stream as text, and whether it is UTF-16."""
    start, encoding = EncodingDetector.strip_byte_order_mark(stream.head)
    return start.decode(encoding or "utf-8", errors="replace").strip(), str(encoding).startswith("utf-16")


def first_line_of(stream: Stream) -> str:
    """Return the first line that is no comment. A file without one passes for FASTA."""
    lines = (line.strip() for line in re.split(r"[\r\n]", _head_of(stream)[0]))
    return next((line for line in lines if line and not line.startswith(COMMENT_MARKS)), ">")


def _starts_with(path: Path, magic: bytes) -> bool:
    if not path.is_file():
        return False
    with open_input(path) as file:
        return file.read(len(magic)) == magic
