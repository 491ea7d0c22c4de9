"""Checksums of files, and the check that every reader of the store makes.

A stored file's checksum is in a hidden file beside it. A training state, which is replaced as a run goes on,
carries its own in its header.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import xxhash

from plmflow.core.errors import PlmflowError, first_line
from plmflow.core.messages import Progress

SUFFIX = ".xxh3"
# A file that carries its own checksum has this in its header until the checksum is filled in.
BLANK = "xxh3:" + "0" * 32

_VERSION = 1
_DIGEST = re.compile(rb"[0-9a-f]{32}")
_INNER = re.compile(rb"xxh3:([0-9a-f]{32})")
_HEADER_BYTES = _BLOCK_BYTES = 1 << 20

_is_trusting = ContextVar("is_trusting", default=False)


class Damaged(PlmflowError):
    remedy_for_the_store = "Restore it from a backup, or run 'plmflow verify --repair' and then the same command again."

    @classmethod
    def at(cls, path: Path, problem: str) -> "Damaged":
        return cls(path, f"it is damaged: {problem}", cls.remedy_for_the_store)


def checksum_file_of(path: Path) -> Path:
    return path.with_name(f".{path.name}{SUFFIX}")


def write_checksum(path: Path) -> None:
    # The checksum is written twice, so that damage to it is not taken for damage to the file.
    checksum_file_of(path).write_text(f"{_VERSION} {(digest := _digest_of(path))} {digest}\n")


def embed_checksum(path: Path) -> None:
    """Replace the `BLANK` in a file's header with the file's checksum."""
    with path.open("r+b") as file:
        file.seek(file.read(_HEADER_BYTES).index(BLANK.encode()) + len("xxh3:"))
        file.write(_digest_of(path).encode())


def checked(path: Path) -> Path:
    """Return the path if the file is as it was written. A process checks an unchanged file only once."""
    if not _is_trusting.get() and (problem := problem_of(path)):
        raise Damaged.at(path, problem)
    return path


@contextmanager
def trusting() -> Iterator[None]:
    """Suspend the checks, for code that only names files and will not read them."""
    token = _is_trusting.set(True)
    try:
        yield
    finally:
        _is_trusting.reset(token)


def problem_of(path: Path) -> str | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return "it is missing"
    return _problem_of(path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=65_536)
def _problem_of(path: Path, *_state: int) -> str | None:
    if checksum_file_of(path).exists() and (digests := _DIGEST.findall(checksum_file_of(path).read_bytes())):
        return None if _digest_of(path).encode() in digests else "its checksum differs"
    # What was stored up to 0.3.0 has no checksum file.
    if path.suffix == ".parquet":
        return _problem_of_pages(path)
    return _problem_of_tensors(path) if path.suffix == ".safetensors" else None


def _problem_of_pages(path: Path) -> str | None:
    # The import is here because planning needs no Arrow.
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group, use_threads=False)
    except (OSError, ValueError, pa.ArrowException) as error:
        return first_line(error)
    return None


def _problem_of_tensors(path: Path) -> str | None:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(min(length, _HEADER_BYTES))
    if inner := _INNER.search(header):
        is_same = _digest_of(path, blank_at=8 + inner.start(1)).encode() == inner[1]
        return None if is_same else "its checksum differs"
    try:
        end = max(tensor["data_offsets"][1] for name, tensor in json.loads(header).items() if name != "__metadata__")
    except (ValueError, KeyError, TypeError):
        return "its header cannot be read"
    return None if 8 + length + end == path.stat().st_size else "it is cut short"


def _digest_of(path: Path, blank_at: int | None = None) -> str:
    digest, block = xxhash.xxh3_128(), bytearray(_BLOCK_BYTES)
    with path.open("rb", buffering=0) as file:
        if blank_at is not None:
            digest.update(file.read(blank_at) + b"0" * len(file.read(32)))
        while size := file.readinto(block):
            digest.update(memoryview(block)[:size])
    return digest.hexdigest()


def checksum_of(path: Path, algorithm: str = "md5") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    progress = Progress(f"checking {path.name}", path.stat().st_size)
    with path.open("rb") as file:
        while block := file.read(4 << 20):
            digest.update(block)
            progress.update(file.tell())
    return digest.hexdigest()
