"""UniRef XML. Chunks written as UniProt writes them take a vectorised path; any other goes to an XML parser."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.arrow import Bytes, Indices, unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.iterables import map_in_order
from plmflow.sources.records import Parsed, clean_records
from plmflow.sources.scan import MAX_MARKS, PADDING, Scan, column_by_record, cut_into_chunks, is_crowded, starts_with
from plmflow.sources.xml_parser import EntryParser

_ROOT = re.compile(
    rb"(?:<!--.*?-->|<(?!!--)[?!][^>]*+>|[^<])*+<(([\w.-]++:)?[\w.-]++)(?:\"[^\"]*\"|'[^']*'|[^>\"'])*+>", re.S
)
_ENTRY, _PROPERTY = b'<entry id="', b'<property type="'
_ENTRY_END = b"entry>"
_PARSER_ERRORS = (ElementTree.ParseError, LookupError, ValueError)


@dataclass(frozen=True)
class Root:
    """The text before the entries. After it, a parser can begin at any entry."""

    opening: bytes
    prefix: bytes
    release: str | None


def read_root(head: bytes, place: str) -> Root:
    """Check from its first bytes that this is UniRef, before anything else is read."""
    remedy = "Give UniRef XML, or the FASTA form of this database."
    match = _ROOT.match(head)
    if b"<!ENTITY" in (match[0] if match else head):
        raise InputError(place, "it declares XML entities, so it is not UniRef XML", remedy)
    if not match:
        raise InputError(place, "it is not UniRef XML", remedy)
    closing = b"" if match[0].endswith(b"/>") else b"</" + match[1] + b">"
    try:
        element = ElementTree.fromstring(match[0].lstrip() + closing)
    except _PARSER_ERRORS as error:
        raise InputError(place, f"its XML is malformed ({error})", remedy) from None
    if not re.fullmatch(r"(\{https?://uniprot\.org/uniref\})?UniRef(100|90|50)?", element.tag):
        kind = "UniProtKB XML" if "uniprot.org/uniprot}" in element.tag else f"XML with the root {element.tag}"
        raise InputError(place, f"it is {kind}, not UniRef XML", remedy)
    return Root(match[0], match[2] or b"", element.get("version"))


def read_entries(blocks: Iterable[bytes], root: Root, place: str, threads: int) -> Iterator[Parsed]:
    entries_read = 0
    try:
        for parsed in _parse_chunks(blocks, root, place, threads):
            yield parsed.shifted(entries_read)
            entries_read += parsed.length
    except ExpatError as error:
        raise InputError(
            f"{place}, after entry {entries_read:,}",
            f"the XML is truncated or damaged ({str(error).partition(':')[0]})",
            "Download or copy the file again.",
        ) from None


def _parse_chunks(blocks: Iterable[bytes], root: Root, place: str, threads: int) -> Iterator[Parsed]:
    boundary = b"</" + root.prefix + _ENTRY_END

    def with_tidy(chunk: bytes) -> tuple[bytes, Parsed | None]:
        if is_crowded(chunk, b"<"):
            cause = f"an entry runs on for over {MAX_MARKS:,} tags, far closer together than UniRef's"
            raise InputError(place, cause, "Check that this is UniRef XML.")
        return chunk, parse_tidy(chunk) if chunk.endswith(boundary + PADDING) else None

    chunks = cut_into_chunks(_skip(blocks, len(root.opening)), boundary, len(boundary))
    # Kept from one chunk to the next only if the cut fell within an entry or a comment.
    parser: EntryParser | None = None
    for chunk, tidy in map_in_order(with_tidy, chunks, threads):
        if tidy and not parser:
            yield tidy
            continue
        parser = parser or EntryParser(root.opening.lstrip(), place)
        yield parser.parse(chunk[: -len(PADDING)])
        if parser.has_just_read(boundary):
            parser = None
    yield (parser or EntryParser(root.opening.lstrip(), place)).close()


def parse_tidy(chunk: bytes) -> Parsed | None:
    scan = Scan(chunk)
    tags = scan.positions_of(b"<")
    words = scan.words_at(tags)
    if (layout := _layout(words)) is None:
        return None
    entries, representatives, sequences, sequence_ends = (tags[indices] for indices in layout)
    properties = tags[starts_with(words, _PROPERTY[:8])]
    usual_tags = ((entries, _ENTRY), (sequence_ends, b"</sequence>"), (properties + 8, _PROPERTY[8:]))
    if not all(scan.reads(positions, text).all() for positions, text in usual_tags):
        return None

    name_ends = scan.next_of(entries + len(_ENTRY), b'"')
    sequence_tag_ends = scan.next_of(sequences, b">")
    if name_ends is None or sequence_tag_ends is None:
        return None
    if (name_ends > sequences).any() or (sequence_tag_ends > sequence_ends).any():
        return None
    identifiers = scan.strings(entries + len(_ENTRY), name_ends)
    types = properties + len(_PROPERTY)
    taxa = _property_column(scan, entries, representatives, types, b'common taxon ID"')
    members = _property_column(scan, entries, representatives, types, b'member count"')
    if taxa is None or members is None or (unpack_strings(identifiers)[0] == ord("&")).any():
        return None
    residues, offsets = _without_blanks(*unpack_strings(scan.strings(sequence_tag_ends + 1, sequence_ends)))
    records = clean_records(identifiers, residues, offsets, taxa, members)
    return None if records is None else Parsed(records, len(entries))


def _layout(words: NDArray[np.uint64]) -> tuple[Indices, ...] | None:
    """Which tags open each entry, its representative and its sequence, and close the last; if all lie as usual."""
    second_bytes = words.view(np.uint8)[1::8].copy()
    if (second_bytes == ord("!")).any() or (second_bytes == ord("?")).any():
        return None
    marks = (b"<entry i", b"<represe", b"<sequenc", b"</entry>")
    entries, representatives, sequences, ends = (np.flatnonzero(starts_with(words, mark)) for mark in marks)
    if not 0 < len(entries) == len(representatives) == len(sequences) == len(ends):
        return None
    if entries[0] != 0 or (entries[1:] != ends[:-1] + 1).any():
        return None
    if (np.diff(np.column_stack([entries, representatives, sequences, sequences + 2, ends]).ravel()) <= 0).any():
        return None
    if not starts_with(words[sequences + 2], b"</repres").all():
        return None
    return entries, representatives, sequences, sequences + 1


def _property_column(
    scan: Scan, entries: Indices, representatives: Indices, types: Indices, wanted: bytes
) -> pa.Array | None:
    candidates = types[scan.bytes[types] == wanted[0]]
    found = candidates[scan.reads(candidates, wanted)] + len(wanted)
    values, ends = scan.integers_at(found + len(b' value="'))
    if not (scan.reads(found, b' value="') & scan.reads(ends, b'"')).all():
        return None
    # A member's property is not its entry's.
    if (found > representatives[np.searchsorted(entries, found) - 1]).any():
        return None
    return column_by_record(entries, found, values)


def _without_blanks(residues: Bytes, offsets: Indices) -> tuple[Bytes, Indices]:
    """Before 2019_08, sequences were wrapped and indented."""
    if len(residues) == 0 or residues.min() > ord(" "):
        return residues, offsets
    is_blank = (residues == ord("\n")) | (residues == ord(" "))
    return residues[~is_blank], offsets - np.searchsorted(np.flatnonzero(is_blank), offsets)


def _skip(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(0, count - len(block))
