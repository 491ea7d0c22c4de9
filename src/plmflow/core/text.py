"""Small files that people type, however their editor or spreadsheet saved them."""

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
    """Return the text with `\\n` line ends."""
    if data.startswith(b"PK\x03\x04"):
        raise InputError(place, "it is a workbook or a zip file, not text", "Save it as tab-separated text.")
    return re.sub(r"\r\n?", "\n", decode(data)).rstrip("\x1a")


def decode(data: bytes) -> str:
    """Decode by the byte-order mark if there is one, or else by the first of these encodings that fits."""
    # Most jobs read no typed file, and need not wait for this import.
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "mac_roman"]).unicode_markup or ""
