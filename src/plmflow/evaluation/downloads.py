"""Fetching each benchmark's pinned files into a folder, which is then read like a user's own."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from plmflow.core.checksums import checksum_of
from plmflow.core.config import SourcesConfig
from plmflow.core.config.benchmarks import BenchmarkName
from plmflow.core.errors import PlmflowError
from plmflow.evaluation.dgeb import tasks as dgeb
from plmflow.evaluation.dgeb.data import TABLE_SUFFIXES
from plmflow.evaluation.folders import plain_name
from plmflow.evaluation.lineages import taxonomy
from plmflow.evaluation.peer import tasks as peer
from plmflow.evaluation.proteingym import data as proteingym
from plmflow.sources.transfer import Client, RemoteFile, Unavailable


@dataclass(frozen=True)
class _Pinned:
    name: str
    address: str
    md5: str | None = None
    sha256: str | None = None
    git_blob: str | None = None


def download(name: BenchmarkName, folder: Path, settings: SourcesConfig) -> None:
    """All of its files, or an error. What has arrived is kept."""
    client = Client(settings)
    for file in _files_of(name, client):
        path = folder / file.name
        try:
            client.download(RemoteFile(file.address, file.md5), path)
        except Unavailable as failure:
            raise _failed(name, file.address, str(failure)) from None
        if not _is_intact(path, file):
            path.unlink()
            raise _failed(name, file.address, "its checksum is not the pinned one")


def _files_of(name: BenchmarkName, client: Client) -> Iterator[_Pinned]:
    if name == "proteingym":
        yield from (_Pinned(file, proteingym.ADDRESS + file, sha256=sha) for file, sha in proteingym.SHA256.items())
    elif name == "peer":
        yield from (_Pinned(task.archive, task.address, task.md5) for task in peer.TASKS.values())
    elif name == "lineages":
        yield from (_Pinned(address.rpartition("/")[2], address) for address in taxonomy.ADDRESSES)
    else:
        for data_set, revision in dgeb.REVISIONS.items():
            yield from _tables_on_the_hub(data_set, revision, client)


def _tables_on_the_hub(data_set: str, revision: str, client: Client) -> list[_Pinned]:
    """A revision's listing gives each file's checksum."""
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    repository = f"{dgeb.OWNER}/{data_set}"
    address = f"{hub}/api/datasets/{repository}/tree/{revision}?recursive=true"
    try:
        tables = [
            _Pinned(
                f"{data_set}/{revision}/{entry['path']}",
                f"{hub}/datasets/{repository}/resolve/{revision}/{quote(entry['path'])}",
                sha256=entry["lfs"]["oid"] if entry.get("lfs") else None,
                git_blob=None if entry.get("lfs") else entry["oid"],
            )
            for entry in json.loads(client.read_small(address) or b"[]")
            if entry["type"] == "file" and _is_table(entry["path"])
        ]
    except (Unavailable, ValueError, KeyError, TypeError) as failure:
        raise _failed("dgeb", address, f"it gave no list of files ({failure})") from None
    if not tables:
        raise _failed("dgeb", address, "it lists no table")
    return tables


def _is_table(name: str) -> bool:
    return ".." not in PurePosixPath(name).parts and plain_name(Path(name)).endswith(TABLE_SUFFIXES)


def _is_intact(path: Path, file: _Pinned) -> bool:
    if file.git_blob:
        contents = path.read_bytes()
        return (
            hashlib.sha1(b"blob %d\0%b" % (len(contents), contents), usedforsecurity=False).hexdigest() == file.git_blob
        )
    return not file.sha256 or checksum_of(path, "sha256") == file.sha256


def _failed(name: BenchmarkName, address: str, cause: str) -> PlmflowError:
    remedy = (
        f"Check the network and run the command again, or put the files in a folder and set benchmarks.{name}.source."
    )
    return PlmflowError(address, cause, remedy)
