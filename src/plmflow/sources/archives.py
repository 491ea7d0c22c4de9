"""The members of a tar or a zip. Python's readers forgive damage that loses members; these do not."""

import bz2
import copy
import errno
import struct
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import IO, NamedTuple, Self, cast

from plmflow.core.errors import InputError
from plmflow.sources.decompression import joined

MAX_TAR_HEADER_BYTES = 1 << 20

_TAR_BUFFER_BYTES = 256 << 10
_TAR_MARKS = (b"ustar\0", b"ustar  \0")
_EXTENDED_HEADERS = (b"L", b"K", b"x", b"X", b"g")
_ZIP_LISTING_MARK = b"PK\x01\x02"
# What the two libraries let slip when a header holds nonsense.
_NONSENSE = (ValueError, OverflowError, IndexError, RecursionError, NotImplementedError, struct.error)


class Member(NamedTuple):
    path: str
    file: IO[bytes]
    expands: bool


def name_of(path: str) -> str:
    return PurePosixPath(path).name


def is_tar(head: bytes) -> bool:
    """With its NUL, or else "mustard" in a FASTA header would do."""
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
            # It would remember every member.
            vars(archive)["members"].clear()
            if member.isfile() and wanted(name_of(member.name)) and (opened := archive.extractfile(member)):
                yield Member(member.name, opened, member.issparse())
        # A compressor's checksum comes at its very end.
        source.may_end = True
        while rest := cast(IO[bytes], archive.fileobj).read(_TAR_BUFFER_BYTES):
            if any(mark in rest for mark in _TAR_MARKS):
                raise tarfile.ReadError("members follow the archive's end, as when two are joined")


class _Unfinished:
    """To skip a member, Python would go on reading nothing for as long as the member claims to be."""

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
        """Python takes a missing or damaged header for the archive's end."""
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
    """Of bzip2 and LZMA, zipfile expands all that it reads at once, however much that gives."""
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
