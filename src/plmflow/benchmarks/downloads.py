"""Fetching each benchmark's pinned files into a folder, which is then read like a user's own."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from plmflow.core.checksums import checksum_of
from plmflow.core.errors import PlmflowError
from plmflow.sources.config import SourcesConfig
from plmflow.sources.transfer import Client, RemoteFile, Unavailable


@dataclass(frozen=True)
class PinnedFile:
    name: str
    address: str
    md5: str | None = None
    sha256: str | None = None
    git_blob: str | None = None


def download(name: str, files: Iterable[PinnedFile], folder: Path, settings: SourcesConfig) -> None:
    """Fetch all of a benchmark's files, or raise an error. What has arrived is kept."""
    client = Client(settings)
    for file in files:
        path = folder / file.name
        try:
            client.download(RemoteFile(file.address, file.md5), path)
        except Unavailable as failure:
            raise download_error(name, file.address, str(failure)) from None
        if not _is_intact(path, file):
            path.unlink()
            raise download_error(name, file.address, "its checksum is not the pinned one")


def _is_intact(path: Path, file: PinnedFile) -> bool:
    if file.git_blob:
        contents = path.read_bytes()
        return (
            hashlib.sha1(b"blob %d\0%b" % (len(contents), contents), usedforsecurity=False).hexdigest() == file.git_blob
        )
    return not file.sha256 or checksum_of(path, "sha256") == file.sha256


def download_error(name: str, address: str, cause: str) -> PlmflowError:
    remedy = (
        f"Check the network and run the command again, or put the files in a folder and set benchmarks.{name}.source."
    )
    return PlmflowError(address, cause, remedy)
