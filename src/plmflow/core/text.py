"""Small files that people type, however their editor or spreadsheet saved them."""

import codecs
import re
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.core.locations import open_input

MAX_BYTES = 16 << 20


def read_typed_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    with open_input(path) as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(path, f"it is over {max_bytes >> 20} MiB, too large for a file of its kind", "Check the path.")
    return text_of(data, path)


def text_of(data: bytes, place: object) -> str:
    """The text, with `\\n` line ends, from UTF-8, UTF-16 or Windows-1252."""
    if data.startswith(b"PK\x03\x04"):
        raise InputError(place, "it is a workbook or a zip file, not text", "Save it as tab-separated text.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = decode(data.removeprefix(codecs.BOM_UTF8))
    return re.sub(r"\r\n?", "\n", text).rstrip("\x1a")


def decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="backslashreplace")
