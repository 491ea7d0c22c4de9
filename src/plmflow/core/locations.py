"""The files that the user names: resolving a URL or a path, opening it, and reading text however it was saved."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from plmflow.core.errors import InputError

UNIPROT_RELEASE = re.compile(r"\d{4}_\d{2}")
# The revision is a commit or a version's tag, since a branch moves.
HUB_FILES = re.compile(
    r"hf://(?P<kind>datasets/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)@(?P<revision>[0-9a-f]{7,40}|v?\d[\w.-]*)/(?P<path>.+)"
)


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://", "hf://"))


def files_matching(location: str) -> list[str]:
    """Expand the stars in a path. Digits are ordered as numbers, so that part-10 follows part-9."""
    if "*" not in location or Path(location).exists():
        return [location]
    found = glob.glob("*".join(map(glob.escape, location.split("*"))), recursive=True)  # noqa: PTH207 (it may be absolute)
    return sorted((path for path in found if Path(path).is_file()), key=in_natural_order)


def in_natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name


def split_list(cell: str) -> list[str]:
    """Split a source into its files, which have semicolons between them."""
    return [item.strip() for item in cell.split(";") if item.strip()]


def resolve(location: str, folder: Path) -> str:
    """Return a URL as it is, and take a path as starting from `folder`."""
    if is_url(location):
        return location
    if location.lower().startswith("file://"):
        return unquote(urlsplit(location).path)
    return str(folder / os.path.expanduser(location))  # noqa: PTH111 (Path's version raises on an unknown user)


def open_input(path: Path) -> IO[bytes]:
    """Open a file that the user named, so that a wrong path is reported as bad input."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(path, f"it cannot be read ({error.strerror})", "Check the path.") from None


def every_file_under(folder: Path, enters: Callable[[str], bool] = lambda _: True) -> Iterator[Path]:
    """Yield every file under a folder. Links are followed, but into each folder only once."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in visited else sorted(filter(enters, folders))
        yield from (Path(parent, name) for name in ([] if real in visited else names))
        visited.add(real)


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
