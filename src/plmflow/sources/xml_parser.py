"""UniRef's entries from XML in any style. No tree is built, so an entry's size costs no memory."""

import re
from typing import NoReturn
from xml.parsers import expat

from plmflow.core.errors import InputError
from plmflow.sources.records import Parsed, RecordCollector
from plmflow.sources.scan import MAX_CHUNK_BYTES

# An entry with 100,000 members is about 60 MiB.
MAX_ENTRY_BYTES = 1 << 30
# UniRef's own depth is 5.
MAX_DEPTH = 32
# Expat holds a tag or a comment whole, and may scan it again with every piece.
MAX_TAG_BYTES = 8 << 20

_PIECE_BYTES = 1 << 20
_NUMBER = re.compile(r"[0-9]{1,9}")


class EntryParser:
    """Give it what follows the root's opening tag, or what follows any entry, cut anywhere."""

    def __init__(self, opening: bytes, place: str) -> None:
        self._place, self._collector = place, RecordCollector(place)
        self._open: list[str] = []
        self._entries = self._bytes = self._last_entry_end = self._letters = 0
        self._identifier = ""
        self._numbers: dict[str | None, int] = {}
        self._sequence: list[str] | None = None
        self._parser = expat.ParserCreate(namespace_separator="}")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.SkippedEntityHandler = lambda name, _: self._refuse(f"it uses the XML entity &{name[:40]};")
        self.parse(opening)

    def parse(self, text: bytes) -> Parsed:
        """The entries that end in `text`."""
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
        """Whether the text's last bytes really ended an entry, and were not in a comment, say."""
        return len(self._open) == 1 and self._last_entry_end + len(end_tag) == self._bytes

    def _take(self) -> Parsed:
        parsed = self._collector.finish(self._entries)
        self._collector, self._entries = RecordCollector(self._place), 0
        return parsed

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        path, name = self._open, tag.rpartition("}")[2]
        path.append(name)
        depth = len(path)
        if self._parser.CharacterDataHandler:
            # No residue, so that the record is malformed rather than cut short.
            self._text("<")
        if name == "entry":
            if depth != 2:
                self._refuse(f"an entry lies within <{path[-2][:40]}>")
            self._identifier = "_".join(attributes.get("id", "").split())
            self._numbers = {}
            self._sequence, self._letters = None, 0
        elif depth == 3 and name == "property" and _NUMBER.fullmatch(attributes.get("value", "")):
            if (kind := attributes.get("type")) in ("common taxon ID", "member count"):
                self._numbers[kind] = int(attributes["value"])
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
            self._collector.add(self._entries, self._identifier, "".join(self._sequence or ()), taxon, members)

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(self._place, cause, "Check that this is UniRef XML, or give the database's FASTA form.")
