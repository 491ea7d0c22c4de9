"""Opening whatever a file is wrapped in, as a stream. Formats are told by content, and nothing is unpacked."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from isal import isal_zlib

from plmflow.core.errors import InputError
from plmflow.sources.archives import DECOMPRESSORS, Expansion, Member, is_tar, is_zip, name_of, tar_members, zip_members

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 64 << 10
# UniProt's archives have four layers, and some old ones five.
MAX_NESTING = 8

_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    isal_zlib.IsalError,
)


class Stream(io.RawIOBase):
    """Bytes that are read once, and whose beginning can be looked at first."""

    def __init__(self, source: IO[bytes], place: str, name: str, count: Callable[[int], None] | None = None) -> None:
        """Wrap a file. The function `count` is told the size of everything that is read."""
        self._source, self.place, self.file_name, self._count = source, place, name, count
        self.head = self._unread = b""
        while len(self.head) < HEAD_BYTES and (more := self._take(HEAD_BYTES - len(self.head))):
            self.head = self._unread = self.head + more

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(self.blocks())
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken if len(taken) == size else taken + self._take(size - len(taken))

    def _take(self, size: int) -> bytes:
        with reporting_damage(self.place):
            data = self._source.read(size)
        if self._count:
            self._count(len(data))
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def blocks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(BLOCK_BYTES), b"")

    def as_file(self) -> IO[bytes]:
        return cast(IO[bytes], self)


@contextmanager
def reporting_damage(place: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(place, "there is not enough memory to decompress it", "Allow more, or unpack it.") from None
    except _DAMAGE as error:
        # Decompressors raise OSError with no number; one with a number is the disk's.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InputError(place, f"it is truncated or damaged ({error})", "Download or copy it again.") from None


def unwrap(file: IO[bytes], path: Path, wanted: Callable[[str], bool]) -> Generator[Stream]:
    """Yield the plain files in `file`. A member of an archive is opened only if its name is `wanted`."""
    expansion = Expansion(str(path))
    stream = Stream(file, str(path), "", expansion.count_packed)
    if is_zip(stream.head):
        if not file.seekable():
            raise InputError(path, "a zip cannot be read from a pipe", "Give the file itself.")
        expansion.count_packed(file.seek(0, io.SEEK_END) - len(stream.head))
        yield from _unpack(zip_members(file, stream.place, wanted), stream.place, wanted, expansion, depth=0)
        return
    yield from _unwrap(stream, wanted, expansion, depth=0)
    # Cut between two of its blocks, bgzip is still valid gzip.
    if stream.head.startswith(_BGZIP_END[:4]) and stream.head[12:14] == b"BC" and file.seekable():
        file.seek(-len(_BGZIP_END), io.SEEK_END)
        if file.read() != _BGZIP_END:
            raise InputError(path, "it is truncated (bgzip's last block is missing)", "Download or copy it again.")


def _unwrap(stream: Stream, wanted: Callable[[str], bool], expansion: Expansion, depth: int) -> Iterator[Stream]:
    if depth > MAX_NESTING:
        raise InputError(stream.place, f"it is wrapped over {MAX_NESTING} times", "Unpack it first.")
    for magic, decompress in DECOMPRESSORS.items():
        if stream.head.startswith(magic):
            inner = Stream(decompress(stream.as_file()), stream.place, stream.file_name, expansion.count_unpacked)
            yield from _unwrap(inner, wanted, expansion, depth + 1)
            return
    if is_tar(stream.head):
        yield from _unpack(tar_members(stream.as_file(), wanted), stream.place, wanted, expansion, depth)
    else:
        yield stream


def _unpack(
    members: Iterator[Member], place: str, wanted: Callable[[str], bool], expansion: Expansion, depth: int
) -> Iterator[Stream]:
    with reporting_damage(place):
        for path, file, expands in members:
            stream = Stream(file, f"{place} > {path}", name_of(path), expansion.count_unpacked if expands else None)
            yield from _unwrap(stream, wanted, expansion, depth + 1)
            if expands:
                # A member's checksum comes at its end, and damage may be why it was passed over.
                for _ in stream.blocks():
                    pass
