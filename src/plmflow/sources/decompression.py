"""Decompressors that lose nothing in silence, and the limit on how much a file may expand."""

import bz2
import io
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, cast

import pyarrow as pa
from isal import igzip

from plmflow.core.errors import InputError

# UniProt's archives expand about 7 times. Libraries of variants go far higher, so the limit is generous.
MAX_EXPANSION = 500
ALWAYS_ALLOWED_BYTES = 256 << 20

_PIECE_BYTES = 256 << 10


class Expansion:
    """Compares what has come out of a file's decompressors, at every layer, with what has been read of it."""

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
    """Python's own readers take a damaged second stream for trailing rubbish, and would lose the rest in silence."""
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


# By a format's first bytes.
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: igzip.IGzipFile(fileobj=file, mode="rb"),
    b"\x28\xb5\x2f\xfd": _zstd,
    b"\x50\x2a\x4d\x18": _zstd,
    b"\xfd7zXZ\x00": lambda file: joined(_every_stream(partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), file)),
    b"BZh": lambda file: joined(_every_stream(bz2.BZ2Decompressor, file)),
}
