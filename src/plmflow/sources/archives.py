"""Decompressors, and readers of tar and zip. Python's own forgive damage that loses data, and these do not."""

import bz2
import copy
import errno
import io
import lzma
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Self, cast

import pyarrow as pa
from isal import igzip

from plmflow.core.errors import InputError

# UniProt's archives expand about 7 times. Libraries of variants go far higher, so the limit is generous.
MAX_EXPANSION = 500
ALWAYS_ALLOWED_BYTES = 256 << 20

_PIECE_BYTES = 256 << 10


class Expansion:
    """A guard that compares what has come out of a file's decompressors with what has been read of it."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._packed = self._unpacked = 0

    def count_packed(self, size: int) -> None:
        self._packed += size

    def count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self._packed):
            raise InputError(
                self._place,
                f"it expands to over {ALWAYS_ALLOWED_BYTES >> 20} MiB and over {MAX_EXPANSION} times its size",
                "If it really is that repetitive, decompress it first.",
            )


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


def joined(pieces: Iterator[bytes]) -> IO[bytes]:
    return cast(IO[bytes], io.BufferedReader(_Joined(pieces)))


def _every_stream(start: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor], file: IO[bytes]) -> Iterator[bytes]:
    """Decompress every stream. Python's own readers would take a damaged second one for trailing rubbish."""
    data = b""
    while data := data or file.read(_PIECE_BYTES):
        # Streams may be padded with zeros.
        if data := data.lstrip(b"\0"):
            decompressor = start()
            yield decompressor.decompress(data, _PIECE_BYTES)
            while not decompressor.eof:
                data = b""
                if decompressor.needs_input and not (data := file.read(_PIECE_BYTES)):
                    raise EOFError("it ends within a compressed stream")
                yield decompressor.decompress(data, _PIECE_BYTES)
            data = decompressor.unused_data


def _zstd(file: IO[bytes]) -> Any:
    return pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd")


# A format is known by its first bytes.
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: igzip.IGzipFile(fileobj=file, mode="rb"),
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x50\x2a\x4d\x18": _zstd,
    b"\xfd7zXZ\x00": lambda file: joined(_every_stream(partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), file)),
    b"BZh": lambda file: joined(_every_stream(bz2.BZ2Decompressor, file)),
}


MAX_TAR_HEADER_BYTES = 1 << 20

_TAR_BUFFER_BYTES = 256 << 10
_TAR_MARKS = (b"ustar\0", b"ustar  \0")
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"X", b"g")
_ZIP_LISTING_MARK = b"PK\x01\x02"
# The two libraries let these errors through when a header holds nonsense.
_NONSENSE = (ValueError, OverflowError, IndexError, RecursionError, NotImplementedError, struct.error)


class Member(NamedTuple):
    path: str
    file: IO[bytes]
    expands: bool


def name_of(path: str) -> str:
    return PurePosixPath(path).name


def is_tar(head: bytes) -> bool:
    """Look for tar's magic word with its NUL, or else "mustard" in a FASTA header would pass for it."""
    return head.startswith(_TAR_MARKS, 257)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def tar_members(file: IO[bytes], wanted: Callable[[str], bool]) -> Iterator[Member]:
    source = _Unfinished(file)
    with (
        _nonsense_as(tarfile.ReadError),
        tarfile.open(None, "r|", cast(IO[bytes], source), _TAR_BUFFER_BYTES, tarinfo=_StrictMember) as archive,
    ):
        while member := archive.next():
            # tarfile would otherwise remember every member.
            vars(archive)["members"].clear()
            if member.isfile() and wanted(name_of(member.name)) and (opened := archive.extractfile(member)):
                yield Member(member.name, opened, member.issparse())
        # A compressor's checksum comes at its very end.
        source.may_end = True
        while rest := cast(IO[bytes], archive.fileobj).read(_TAR_BUFFER_BYTES):
            if any(mark in rest for mark in _TAR_MARKS):
                raise tarfile.ReadError("members follow the archive's end, as when two are joined")


class _Unfinished:
    """A file that notices its own end. To skip a member, Python would read nothing for as long as that claims to be."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.may_end = file, False

    def read(self, size: int) -> bytes:
        if not (data := self._file.read(size)) and not self.may_end:
            raise EOFError("it ends within the archive")
        return data


class _StrictMember(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        member = super().frombuf(buf, encoding, errors)
        # Such a header is read into memory whole.
        if member.size < 0 or (member.type in _EXTENDED_HEADERS and member.size > MAX_TAR_HEADER_BYTES):
            raise tarfile.ReadError(f"a header claims {member.size:,} bytes")
        return member

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Refuse a missing or damaged header, which Python would take for the archive's end."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def zip_members(file: IO[bytes], place: str, wanted: Callable[[str], bool]) -> Iterator[Member]:
    with _nonsense_as(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(_ZIP_LISTING_MARK in member.comment + member.extra for member in members):
            raise zipfile.BadZipFile("one entry of its listing runs over the next")
        if min((member.header_offset for member in members), default=0):
            raise zipfile.BadZipFile("its listing leaves out its start, as when two are joined")
        for member in members:
            is_wanted = not member.filename.endswith("/") and wanted(name_of(member.filename))
            try:
                # Opening compares the two copies of the name, by which a member may be passed over.
                opened = _open_zipped(archive, member)
            except RuntimeError:
                if not is_wanted:
                    continue
                raise InputError(place, "it is encrypted, or compressed in a rare way", "Unzip it first.") from None
            if is_wanted:
                yield Member(member.filename, opened, expands=True)


def _open_zipped(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """Open a member of a zip file. For bzip2 and LZMA, zipfile would expand all that it reads at once."""
    if member.compress_type == zipfile.ZIP_BZIP2:
        packed = copy.copy(member)
        packed.compress_type = zipfile.ZIP_STORED
        packed.file_size = member.compress_size
        # That checksum is of the expanded bytes, and bzip2 has its own.
        del packed.CRC
        return cast(IO[bytes], bz2.BZ2File(archive.open(packed)))
    opened = archive.open(member)
    return joined(iter(partial(opened.read, 4096), b"")) if member.compress_type == zipfile.ZIP_LZMA else opened


@contextmanager
def _nonsense_as(damage: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (*_NONSENSE, OSError) as error:
        # A seek to an impossible place is the archive's fault; any other error of the system is not.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        raise damage("a header makes no sense") from None
