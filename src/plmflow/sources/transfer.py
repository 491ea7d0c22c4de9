"""Bringing one file over HTTP, however badly the server and the network behave."""

import logging
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import requests
import urllib3

from plmflow import __version__
from plmflow.core.checksums import checksum_of
from plmflow.core.errors import PlmflowError
from plmflow.core.locations import is_url
from plmflow.core.messages import Progress, format_bytes
from plmflow.sources.config import SourcesConfig

log = logging.getLogger(__name__)
Outcome = TypeVar("Outcome")

_MIN_BYTES_PER_STALL_TIME = 64 << 10
_MAX_SMALL_FILE = 8 << 20
_MAX_WAIT_SECONDS = 600
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)


class Unavailable(Exception):
    """This location cannot give the file, although another may."""


class Missing(Unavailable):
    """The server answered, and has no such file."""


class _Interrupted(Unavailable):
    def __init__(self, cause: str, wait_seconds: float = 0) -> None:
        super().__init__(cause)
        self.wait_seconds = wait_seconds


@dataclass(frozen=True)
class RemoteFile:
    location: str
    md5: str | None = None
    size: int | None = None


class Client:
    def __init__(self, settings: SourcesConfig) -> None:
        self._settings = settings

    def read_small(self, location: str) -> bytes | None:
        """Fetch a small file, such as a list of checksums. Return None if there is none."""
        if not is_url(location):
            return Path(location).read_bytes() if Path(location).is_file() else None

        def attempt() -> bytes:
            with self._get(location, {}) as response:
                return bytes(response.raw.read(_MAX_SMALL_FILE, decode_content=True))

        try:
            return self._persist(location, attempt, lambda: 0)
        except Missing:
            return None

    def download(self, remote: RemoteFile, path: Path) -> str:
        """Make `path` the verified file, continuing any earlier attempt, and give its MD5."""
        if path.exists() and (md5 := checksum_of(path)) == (remote.md5 or md5):
            return md5
        partial = path.with_name(f"{path.name}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        # A second wrong copy means that the server's file is wrong, not the transfer.
        for _ in range(2):
            self._persist(remote.location, lambda: self._continue(remote, partial), lambda: partial.stat().st_size)
            md5 = checksum_of(partial)
            _version_file(partial).unlink(missing_ok=True)
            if remote.md5 in (None, md5):
                partial.replace(path)
                return md5
            log.info("%s arrived with the wrong checksum", remote.location)
            partial.write_bytes(b"")
        raise Unavailable(f"its MD5 checksum is {md5}, not {remote.md5}")

    def _persist(self, url: str, attempt: Callable[[], Outcome], progress: Callable[[], int]) -> Outcome:
        failures, furthest = 0, progress()
        while True:
            try:
                return attempt()
            except _Interrupted as interruption:
                failures = 0 if progress() > furthest else failures + 1
                furthest = max(furthest, progress())
                if failures > self._settings.retries:
                    raise
                wait = min(max(0.25 * 2 ** min(failures, 12), interruption.wait_seconds), _MAX_WAIT_SECONDS)
                log.info("%s: %s; trying again in %g s", url, interruption, wait)
                time.sleep(wait)

    def _continue(self, remote: RemoteFile, partial: Path) -> None:
        held = partial.stat().st_size
        if held and held == remote.size:
            return
        headers = {}
        version_file = _version_file(partial)
        # Without a checksum, only the server's word shows that two pieces are of one file.
        if held and (remote.md5 or version_file.exists()):
            headers["Range"] = f"bytes={held}-"
            if not remote.md5:
                headers["If-Range"] = version_file.read_text()
        with self._get(remote.location, headers) as response:
            span = re.match(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if response.status_code == 200:
                start, length = 0, response.headers.get("Content-Length", "")
                size = int(length) if length.isdigit() else remote.size
                _remember_version(response, version_file)
            elif response.status_code == 206 and span and int(span[1]) == held:
                start, size = held, int(span[2])
            else:
                partial.write_bytes(b"")
                raise _Interrupted("the server cannot continue from there")
            _require_space(partial, (size or 0) - held)
            self._receive(response, partial, start, size)

    def _receive(self, response: requests.Response, partial: Path, start: int, size: int | None) -> None:
        progress = Progress(f"downloading {partial.stem}", size, start)
        checked_at, checked_bytes = time.monotonic(), start
        with partial.open("ab" if start else "wb") as file:
            while block := response.raw.read1(1 << 20, decode_content=False):
                file.write(block)
                progress.update(file.tell(), format_bytes(file.tell()))
                if file.tell() - checked_bytes >= _MIN_BYTES_PER_STALL_TIME:
                    checked_at, checked_bytes = time.monotonic(), file.tell()
                elif time.monotonic() - checked_at > self._settings.stall_seconds:
                    raise _Interrupted("the transfer stalled")
            if size is not None and file.tell() < size:
                raise _Interrupted("the connection closed early")

    @contextmanager
    def _get(self, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        headers = {"User-Agent": f"plmflow/{__version__}", "Accept-Encoding": "identity", **headers}
        try:
            with requests.get(url, headers=headers, stream=True, timeout=self._settings.stall_seconds) as response:
                status = f"the server answered {response.status_code} {response.reason}"
                if response.status_code in _TRANSIENT_STATUSES:
                    wait = response.headers.get("Retry-After", "")
                    raise _Interrupted(status, int(wait) if wait.isdigit() else 0)
                if response.status_code >= 400 and response.status_code != 416:
                    raise Missing(status)
                yield response
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            raise _Interrupted("the transfer stalled") from None
        except (requests.exceptions.InvalidURL, requests.TooManyRedirects) as error:
            raise Unavailable(str(error)) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise _Interrupted(f"the connection failed ({type(error).__name__})") from None


def _version_file(partial: Path) -> Path:
    return partial.with_suffix(".version")


def _remember_version(response: requests.Response, version_file: Path) -> None:
    tag = response.headers.get("ETag", "")
    version = tag if tag.startswith('"') else response.headers.get("Last-Modified")
    if version:
        version_file.write_text(version)
    else:
        version_file.unlink(missing_ok=True)


def _require_space(path: Path, needed: int) -> None:
    free = shutil.disk_usage(path.parent).free
    if needed > free:
        raise PlmflowError(
            path.parent,
            f"the download needs {format_bytes(needed)} more, and the disk has {format_bytes(free)} free",
            "Free some space, or make resources/ a link to a larger disk.",
        )
