"""Opening whatever a file is wrapped in, as a stream. Formats are told by content, and nothing is unpacked."""

import bz2
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, cast

import pyarrow as pa
from isal import igzip, isal_zlib

from plmflow.core.errors import InputError

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 64 << 10
# UniProt's archives have four layers, and some old ones five.
MAX_NESTING = 8

_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda stream: igzip.IGzipFile(fileobj=stream, mode="rb"),
    b"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(pa.PythonFile(stream, "r"), "zstd"),
    b"\x50\x2a\x4d\x18": lambda stream: pa.CompressedInputStream(pa.PythonFile(stream, "r"), "zstd"),
    b"\xfd7zXZ\x00": lzma.LZMAFile,
    b"BZh": bz2.BZ2File,
}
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
    """Bytes read once, whose beginning can be looked at first."""

    def __init__(self, source: IO[bytes], place: str, name: str) -> None:
        self._source, self.place, self.file_name = source, place, name
        self.head = self._unread = b""
        with reporting_damage(place):
            while len(self.head) < HEAD_BYTES and (more := source.read(HEAD_BYTES - len(self.head))):
                self.head = self._unread = self.head + more

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(self.blocks())
        taken, self._unread = self._unread[:size], self._unread[size:]
        if len(taken) == size:
            return taken
        with reporting_damage(self.place):
            return taken + self._source.read(size - len(taken))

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
    except _DAMAGE as error:
        # Decompressors raise OSError with no number; one with a number is the disk's.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise InputError(place, f"it is truncated or damaged ({error})", "Download or copy it again.") from None


def unwrap(file: IO[bytes], path: Path, wanted: Callable[[str], bool]) -> Iterator[Stream]:
    """The plain files in `file`. Archive members are opened only if their name is `wanted`."""
    stream = Stream(file, str(path), "")
    if stream.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        yield from _unzip(file, str(path), wanted)
        return
    yield from _unwrap(stream, wanted, depth=0)
    # Cut between two of its blocks, bgzip is still valid gzip.
    if stream.head.startswith(_BGZIP_END[:4]) and stream.head[12:14] == b"BC" and file.seekable():
        file.seek(-len(_BGZIP_END), io.SEEK_END)
        if file.read() != _BGZIP_END:
            raise InputError(path, "it is truncated (bgzip's last block is missing)", "Download or copy it again.")


def _unwrap(stream: Stream, wanted: Callable[[str], bool], depth: int) -> Iterator[Stream]:
    if depth > MAX_NESTING:
        raise InputError(stream.place, f"it is wrapped over {MAX_NESTING} times", "Unpack it first.")
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.head.startswith(magic):
            inner = Stream(decompress(stream.as_file()), stream.place, stream.file_name)
            yield from _unwrap(inner, wanted, depth + 1)
            return
    if stream.head[257:262] == b"ustar":
        yield from _untar(stream, wanted, depth)
    else:
        yield stream


class _StrictMember(tarfile.TarInfo):
    """Python takes a missing or damaged header for the archive's end, and would lose the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _untar(stream: Stream, wanted: Callable[[str], bool], depth: int) -> Iterator[Stream]:
    with (
        reporting_damage(stream.place),
        tarfile.open(fileobj=stream.as_file(), mode="r|", bufsize=256 << 10, tarinfo=_StrictMember) as archive,
    ):
        for member in archive:
            name = PurePosixPath(member.name).name
            if member.isfile() and wanted(name) and (file := archive.extractfile(member)):
                yield from _unwrap(Stream(file, f"{stream.place} > {member.name}", name), wanted, depth + 1)
    # A compressor's checksum comes at its very end.
    for _ in stream.blocks():
        pass


def _unzip(file: IO[bytes], place: str, wanted: Callable[[str], bool]) -> Iterator[Stream]:
    with reporting_damage(place), zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            name = PurePosixPath(member.filename).name
            if member.is_dir() or not wanted(name):
                continue
            try:
                opened = archive.open(member)
            except (RuntimeError, NotImplementedError):
                raise InputError(place, "it is encrypted, or compressed in a rare way", "Unzip it first.") from None
            yield from _unwrap(Stream(opened, f"{place} > {member.filename}", name), wanted, depth=1)
