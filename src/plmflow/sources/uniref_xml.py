"""Reading UniRef's XML: by a fast scan where it is laid out as UniProt writes it, and otherwise by a parser.

The parser builds no tree, so an entry's size costs no memory.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NoReturn
from xml.etree import ElementTree
from xml.parsers import expat
from xml.parsers.expat import ExpatError

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plmflow.core.arrow import CLUSTERED_RECORDS, Bytes, Indices, unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.iterables import map_in_order
from plmflow.sources.records import Parsed, RecordCollector, clean_records
from plmflow.sources.scan import (
    MAX_CHUNK_BYTES,
    MAX_MARKS,
    PADDING,
    Scan,
    column_by_record,
    cut_into_chunks,
    is_crowded,
    starts_with,
)

# An entry with 100,000 members is about 60 MiB.
MAX_ENTRY_BYTES = 1 << 30
# UniRef's own depth is 5.
MAX_DEPTH = 32
# Expat holds a tag or a comment whole, and may scan it again with every piece.
MAX_TAG_BYTES = 8 << 20

_PIECE_BYTES = 1 << 20
_NUMBER = re.compile(r"[0-9]{1,9}")
_CLUSTER_PROPERTIES = ("UniRef90 ID", "UniRef50 ID")


class EntryParser:
    """A parser of the text after the root's opening tag, or after any entry. The text may be cut anywhere."""

    def __init__(self, opening: bytes, place: str) -> None:
        self._place, self._collector = place, RecordCollector(place, CLUSTERED_RECORDS)
        self._open: list[str] = []
        self._entries = self._bytes = self._last_entry_end = self._letters = 0
        self._identifier = ""
        self._numbers: dict[str | None, int] = {}
        self._clusters: dict[str, str | None] = {}
        self._sequence: list[str] | None = None
        self._parser = expat.ParserCreate(namespace_separator="}")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.SkippedEntityHandler = lambda name, _: self._refuse(f"it uses the XML entity &{name[:40]};")
        self.parse(opening)

    def parse(self, text: bytes) -> Parsed:
        """Return the entries that end in `text`."""
        for start in range(0, len(text), _PIECE_BYTES):
            piece = text[start : start + _PIECE_BYTES]
            self._parser.Parse(piece)
            self._bytes += len(piece)
            if self._bytes - self._parser.CurrentByteIndex > MAX_TAG_BYTES:
                self._refuse(f"a tag or a comment runs on for over {MAX_TAG_BYTES >> 20} MiB")
            if self._bytes - self._last_entry_end > MAX_ENTRY_BYTES:
                self._refuse(f"an entry runs on for over {MAX_ENTRY_BYTES >> 20} MiB")
        return self._take()

    def close(self) -> Parsed:
        self._parser.Parse(b"", True)
        return self._take()

    def has_just_read(self, end_tag: bytes) -> bool:
        """Tell whether the text's last bytes really ended an entry, and were not in a comment, say."""
        return len(self._open) == 1 and self._last_entry_end + len(end_tag) == self._bytes

    def _take(self) -> Parsed:
        parsed = self._collector.finish(self._entries)
        self._collector, self._entries = RecordCollector(self._place, CLUSTERED_RECORDS), 0
        return parsed

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        path, name = self._open, tag.rpartition("}")[2]
        path.append(name)
        depth = len(path)
        if self._parser.CharacterDataHandler:
            # This is no residue, so the record counts as malformed and is not silently cut short.
            self._text("<")
        if name == "entry":
            if depth != 2:
                self._refuse(f"an entry lies within <{path[-2][:40]}>")
            self._identifier = "_".join(attributes.get("id", "").split())
            self._numbers, self._clusters = {}, {}
            self._sequence, self._letters = None, 0
        elif depth == 3 and name == "property" and _NUMBER.fullmatch(attributes.get("value", "")):
            if (kind := attributes.get("type")) in ("common taxon ID", "member count"):
                self._numbers[kind] = int(attributes["value"])
        elif name == "property" and attributes.get("type") in _CLUSTER_PROPERTIES and depth <= MAX_DEPTH:
            if path[2:3] == ["representativeMember"]:
                self._clusters[attributes["type"]] = attributes.get("value")
        elif name == "sequence" and path[1:-1] == ["entry", "representativeMember"] and self._sequence is None:
            self._sequence = []
            self._parser.CharacterDataHandler = self._text
        elif depth > MAX_DEPTH:
            self._refuse(f"its XML nests over {MAX_DEPTH} deep")

    def _text(self, text: str) -> None:
        assert self._sequence is not None
        self._sequence.append(text)
        self._letters += len(text)
        if self._letters > MAX_CHUNK_BYTES:
            self._refuse(f"a sequence runs on for over {MAX_CHUNK_BYTES >> 20} MiB")

    def _end(self, _: str) -> None:
        name = self._open.pop()
        if name == "sequence":
            self._parser.CharacterDataHandler = None
        elif name == "entry":
            self._entries += 1
            self._last_entry_end = self._parser.CurrentByteIndex
            taxon = self._numbers.get("common taxon ID")
            members = self._numbers.get("member count")
            details = taxon, members, *map(self._clusters.get, _CLUSTER_PROPERTIES)
            self._collector.add(self._entries, self._identifier, "".join(self._sequence or ()), *details)

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(self._place, cause, "Check that this is UniRef XML, or give the database's FASTA form.")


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
    # The parser is kept from one chunk to the next only if the cut fell within an entry or a comment.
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
    clusters = [_cluster_column(scan, representatives, sequences, types, name) for name in _CLUSTER_PROPERTIES]
    if any(column is None for column in clusters):
        return None
    residues, offsets = _without_blanks(*unpack_strings(scan.strings(sequence_tag_ends + 1, sequence_ends)))
    records = clean_records(identifiers, residues, offsets, taxa, members, *clusters)
    return None if records is None else Parsed(records, len(entries))


def _layout(words: NDArray[np.uint64]) -> tuple[Indices, ...] | None:
    """Find the tags that open each entry, representative and sequence and close the last, if all lie as usual."""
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


def _cluster_column(
    scan: Scan, representatives: Indices, sequences: Indices, types: Indices, name: str
) -> pa.Array | None:
    """Read a property of each representative. The other members have one of the same name."""
    wanted = f'{name}"'.encode()
    candidates = types[starts_with(scan.words_at(types), wanted[:8])]
    found = candidates[scan.reads(candidates, wanted)] + len(wanted)
    owners = np.searchsorted(representatives, found) - 1
    is_own = (owners >= 0) & (found < sequences[owners])
    found, starts = found[is_own], found[is_own] + len(b' value="')
    if len(found) == 0:
        return pa.nulls(len(sequences), pa.string())
    if (ends := scan.next_of(starts, b'"')) is None or not scan.reads(found, b' value="').all():
        return None
    if (ends[:-1] > starts[1:]).any():
        return None
    values = scan.strings(starts, ends)
    letters = unpack_strings(values)[0]
    if ((letters <= ord(" ")) | (letters > ord("~")) | (letters == ord("&"))).any():
        return None
    return values.take(column_by_record(representatives, found, np.arange(len(found))))


def _without_blanks(residues: Bytes, offsets: Indices) -> tuple[Bytes, Indices]:
    """Remove blanks, since before 2019_08 the sequences were wrapped and indented."""
    if len(residues) == 0 or residues.min() > ord(" "):
        return residues, offsets
    is_blank = (residues == ord("\n")) | (residues == ord(" "))
    return residues[~is_blank], offsets - np.searchsorted(np.flatnonzero(is_blank), offsets)


def _skip(blocks: Iterable[bytes], count: int) -> Iterator[bytes]:
    for block in blocks:
        yield block[count:]
        count = max(0, count - len(block))
