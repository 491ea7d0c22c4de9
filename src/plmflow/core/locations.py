"""A location is a URL or a path."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from plmflow.core.errors import InputError

UNIPROT_RELEASE = re.compile(r"\d{4}_\d{2}")


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def split_list(cell: str) -> list[str]:
    """A source may be several files, with semicolons between them."""
    return [item.strip() for item in cell.split(";") if item.strip()]


def resolve(location: str, folder: Path) -> str:
    """A URL as it is, or a path taken from `folder`."""
    if is_url(location):
        return location
    if location.lower().startswith("file://"):
        return unquote(urlsplit(location).path)
    return str(folder / os.path.expanduser(location))  # noqa: PTH111 (Path's version raises on an unknown user)


def open_input(path: Path) -> IO[bytes]:
    """A file that the user named, so that a wrong path is bad input and no failure of ours."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(path, f"it cannot be read ({error.strerror})", "Check the path.") from None


def every_file_under(folder: Path, enters: Callable[[str], bool] = lambda _: True) -> Iterator[Path]:
    """Links are followed, into each folder once."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = Path(parent).resolve()
        folders[:] = [] if real in visited else sorted(filter(enters, folders))
        yield from (Path(parent, name) for name in ([] if real in visited else names))
        visited.add(real)
