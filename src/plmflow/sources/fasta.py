"""FASTA. Tidy chunks take a vectorised path; any other is read line by line, with the same result."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import Indices, offsets_of, unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.iterables import map_in_order
from plmflow.core.locations import decode
from plmflow.sources.records import Parsed, RecordCollector, clean_records
from plmflow.sources.scan import (
    MAX_CHUNK_BYTES,
    MAX_MARKS,
    PADDING,
    Scan,
    column_by_record,
    cut_into_chunks,
    is_crowded,
)

COMMENT_MARKS = ("#", ";")

# The fast path may need twenty times a chunk's size, and no tidy record is nearly this long.
_MAX_TIDY_BYTES = 16 << 20
_TAXON = re.compile(r" (?:TaxID|OX)=([0-9]{1,9})(?![0-9])")
_MEMBERS = re.compile(r" n=([0-9]{1,9}) Tax=")


def read_fasta(blocks: Iterable[bytes], place: str, threads: int, whole_headers: bool) -> Iterator[Parsed]:
    def parse(chunk: bytes) -> Parsed:
        return (None if whole_headers else parse_tidy(chunk)) or parse_any(chunk, place, whole_headers)

    def within_limits(chunk: bytes) -> bytes:
        if len(chunk) > MAX_CHUNK_BYTES or is_crowded(chunk, b"\n"):
            cause = f"a record runs on for over {MAX_CHUNK_BYTES >> 20} MiB or {MAX_MARKS:,} lines"
            raise InputError(place, cause, "Check that the file holds proteins.")
        return chunk

    chunks = map(within_limits, cut_into_chunks(_with_plain_line_ends(blocks), b"\n>", 1))
    lines_read = 0
    for parsed in map_in_order(parse, chunks, threads):
        yield parsed.shifted(lines_read)
        lines_read += parsed.length


def parse_tidy(chunk: bytes) -> Parsed | None:
    # One byte is far quicker to look for than three.
    if len(chunk) > _MAX_TIDY_BYTES or (codecs.BOM_UTF8[0] in chunk and codecs.BOM_UTF8 in chunk):
        return None
    scan = Scan(chunk)
    blanks = np.flatnonzero(scan.bytes <= ord(" "))
    blank_bytes = scan.bytes[blanks]
    line_ends = blanks[blank_bytes == ord("\n")]
    if not chunk.startswith(b">") or len(line_ends) == 0 or line_ends[-1] != scan.size - 1:
        return None
    line_starts = np.concatenate([[0], line_ends[:-1] + 1])
    is_header = scan.bytes[line_starts] == ord(">")
    if is_header.all() or blank_bytes.min() == 0:
        return None
    headers = line_starts[is_header]
    name_ends = np.searchsorted(blanks, headers)
    if not np.isin(blank_bytes[name_ends], list(b" \t\n")).all():
        return None

    residues, _ = unpack_strings(scan.strings(line_starts[~is_header], line_ends[~is_header]))
    residues_before_line = offsets_of(np.where(is_header, 0, line_ends - line_starts))
    offsets = residues_before_line[np.append(is_header, True)]
    identifiers = scan.strings(headers + 1, blanks[name_ends])
    records = clean_records(identifiers, residues, offsets, *_taxa_and_members(scan, headers))
    return None if records is None else Parsed(records, len(line_ends))


def _taxa_and_members(scan: Scan, headers: Indices) -> tuple[pa.Array, pa.Array]:
    signs = scan.positions_of(b"=")

    def numbers_after(key: bytes) -> Indices:
        candidates = signs[signs >= len(key)]
        found: Indices = candidates[scan.reads(candidates - len(key), key)] + 1
        return found

    at_taxon = np.sort(np.concatenate([numbers_after(b" TaxID"), numbers_after(b" OX")]))
    at_members = numbers_after(b" n")
    members, ends = scan.integers_at(at_members)
    return (
        column_by_record(headers, at_taxon, scan.integers_at(at_taxon)[0]),
        column_by_record(headers, at_members, np.where(scan.reads(ends, b" Tax="), members, -1)),
    )


def parse_any(chunk: bytes, place: str, whole_headers: bool = False) -> Parsed:
    collector = RecordCollector(place)
    for number, header, parts in _entries(chunk, place):
        identifier = header.strip() if whole_headers else next(iter(header.split(maxsplit=1)), "")
        if "\0" in header:
            # A failed copy leaves zeros where records were, and they would pass for a description.
            collector.reject(number, identifier[:80], "has NUL bytes in its header, as a damaged file or UTF-16 does")
        else:
            collector.add(number, identifier, "".join(parts), _last(_TAXON, header), _last(_MEMBERS, header))
    return collector.finish(chunk.count(b"\n"))


def _entries(chunk: bytes, place: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each record's line number, header and lines of sequence."""
    entry: tuple[int, str, list[str]] | None = None
    # Files joined with `cat` have their byte-order marks in the middle.
    for number, raw_line in enumerate(io.BytesIO(chunk[: -len(PADDING)].replace(codecs.BOM_UTF8, b"")), start=1):
        line = (raw_line.decode() if raw_line.isascii() else decode(raw_line)).strip()
        if line.startswith(">"):
            if entry:
                yield entry
            entry = number, line[1:], []
        elif line and line != "\x1a" and not line.startswith(COMMENT_MARKS):
            if not entry:
                raise InputError(place, f"{line[:40]!r} comes before the first '>' line", "Remove that text.")
            entry[2].append(line)
    if entry:
        yield entry


def _last(pattern: re.Pattern[str], header: str) -> int | None:
    """Read a field from the right of the header, since a protein's name may hold anything."""
    found = pattern.findall(header)
    return int(found[-1]) if found else None


def _with_plain_line_ends(blocks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in blocks:
        rest = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in rest else rest
