"""UniRef XML. Chunks written as UniProt writes them take a vectorised path; any other goes to an XML parser."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from plmflow.core.columns import Bytes, Indices, unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.parallel import map_in_order
from plmflow.sources.records import Parsed, RecordCollector, clean_records
from plmflow.sources.scan import PADDING, Scan, column_by_record, cut_into_chunks, starts_with

# An entry with 100,000 members is about 60 MiB.
MAX_ENTRY_BYTES = 1 << 30

_ROOT = re.compile(rb"(?:<!--.*?-->|<[?!][^>]*>|[^<])*+<(([\w.-]+:)?[\w.-]+)(?:\"[^\"]*\"|'[^']*'|[^>\"'])*+>", re.S)
_ENTRY, _PROPERTY = b'<entry id="', b'<property type="'
_ENTRY_END = b"entry>"
_PARSER_ERRORS = (ElementTree.ParseError, LookupError, ValueError)


@dataclass(frozen=True)
class Root:
    """The text around the entries. Wrapped in it, any chunk is a whole document."""

    opening: bytes
    closing: bytes
    prefix: bytes
    release: str | None


def read_root(head: bytes, place: str) -> Root:
    """Check from its first bytes that this is UniRef, before anything else is read."""
    remedy = "Give UniRef XML, or the FASTA form of this database."
    match = _ROOT.match(head)
    if not match or b"<!ENTITY" in match[0]:
        raise InputError(place, "it is not UniRef XML", remedy)
    closing = b"" if match[0].endswith(b"/>") else b"</" + match[1] + b">"
    try:
        element = ElementTree.fromstring(match[0].lstrip() + closing)
    except _PARSER_ERRORS as error:
        raise InputError(place, f"its XML is malformed ({error})", remedy) from None
    if not re.fullmatch(r"(\{https?://uniprot\.org/uniref\})?UniRef(100|90|50)?", element.tag):
        kind = "UniProtKB XML" if "uniprot.org/uniprot}" in element.tag else f"XML with the root {element.tag}"
        raise InputError(place, f"it is {kind}, not UniRef XML", remedy)
    return Root(match[0], closing, match[2] or b"", element.get("version"))


def read_entries(blocks: Iterable[bytes], root: Root, place: str, threads: int) -> Iterator[Parsed]:
    boundary = b"</" + root.prefix + _ENTRY_END
    chunks = cut_into_chunks(_skip(blocks, len(root.opening)), boundary, len(boundary), MAX_ENTRY_BYTES, place)

    def parse(marked: tuple[bytes, bool]) -> Parsed:
        chunk, is_last = marked
        return (None if is_last else parse_tidy(chunk)) or parse_any(chunk, root, is_last)

    entries_read = 0
    try:
        for parsed in map_in_order(parse, _mark_last(chunks), threads):
            yield parsed.shifted(entries_read)
            entries_read += parsed.length
    except ElementTree.ParseError as error:
        raise InputError(
            f"{place}, after entry {entries_read:,}",
            f"the XML is truncated or damaged ({str(error).partition(':')[0]})",
            "Download or copy the file again.",
        ) from None


def parse_tidy(chunk: bytes) -> Parsed | None:
    scan = Scan(chunk)
    tags = scan.positions_of(b"<")
    words = scan.words_at(tags)
    entries, entry_ends = tags[starts_with(words, b"<entry")], tags[starts_with(words, b"</entry>")]
    sequence_indices = np.flatnonzero(starts_with(words, b"<sequenc"))
    if starts_with(words, b"<!").any() or starts_with(words, b"<?").any():
        return None
    if not 0 < len(entries) == len(sequence_indices) == len(entry_ends) or tags[0] != entries[0]:
        return None
    sequences = tags[sequence_indices]
    if (np.diff(np.column_stack([entries, sequences, entry_ends]).ravel()) < 0).any():
        return None
    sequence_ends = tags[sequence_indices + 1]
    properties = tags[starts_with(words, _PROPERTY[:8])]
    usual_tags = ((entries, _ENTRY), (sequence_ends, b"</sequence>"), (properties + 8, _PROPERTY[8:]))
    if not all(scan.reads(positions, text).all() for positions, text in usual_tags):
        return None

    name_ends, sequence_tag_ends = scan.next_of(entries + len(_ENTRY), b'"'), scan.next_of(sequences, b">")
    if name_ends is None or sequence_tag_ends is None:
        return None
    if (name_ends > sequences).any() or (sequence_tag_ends > sequence_ends).any():
        return None
    identifiers = scan.strings(entries + len(_ENTRY), name_ends)
    types = properties + len(_PROPERTY)
    taxa = _property_column(scan, entries, types, b'common taxon ID"')
    members = _property_column(scan, entries, types, b'member count"')
    if taxa is None or members is None or (unpack_strings(identifiers)[0] == ord("&")).any():
        return None
    residues, offsets = _without_blanks(*unpack_strings(scan.strings(sequence_tag_ends + 1, sequence_ends)))
    records = clean_records(identifiers, residues, offsets, taxa, members)
    return None if records is None else Parsed(records, len(entries))


def _property_column(scan: Scan, entries: Indices, types: Indices, wanted: bytes) -> pa.Array | None:
    candidates = types[scan.bytes[types] == wanted[0]]
    found = candidates[scan.reads(candidates, wanted)] + len(wanted)
    values, ends = scan.integers_at(found + len(b' value="'))
    if not (scan.reads(found, b' value="') & scan.reads(ends, b'"')).all():
        return None
    return column_by_record(entries, found, values)


def _without_blanks(residues: Bytes, offsets: Indices) -> tuple[Bytes, Indices]:
    """Before 2019_08, sequences were wrapped and indented."""
    if len(residues) == 0 or residues.min() > ord(" "):
        return residues, offsets
    is_blank = (residues == ord("\n")) | (residues == ord(" "))
    return residues[~is_blank], offsets - np.searchsorted(np.flatnonzero(is_blank), offsets)


def parse_any(chunk: bytes, root: Root, is_last: bool) -> Parsed:
    parser = ElementTree.XMLParser()
    for text in (root.opening.lstrip(), chunk[: -len(PADDING)], b"" if is_last else root.closing):
        parser.feed(text)
    entries = parser.close().findall("{*}entry")
    collector = RecordCollector()
    for number, entry in enumerate(entries, start=1):
        numbers = {
            element.get("type"): int(element.attrib["value"])
            for element in entry.iterfind("{*}property")
            if re.fullmatch(r"[0-9]{1,9}", element.get("value", ""))
        }
        sequence = entry.findtext("{*}representativeMember/{*}sequence", "")
        identifier = "_".join(entry.get("id", "").split())
        collector.add(number, identifier, sequence, numbers.get("common taxon ID"), numbers.get("member count"))
    return collector.finish(len(entries))


def _skip(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(0, count - len(block))


def _mark_last(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    current = next(chunks)
    for following in chain(chunks, [b""]):
        yield current, not following
        current = following
