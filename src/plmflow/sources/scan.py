"""Vectorised looks at a chunk of text, for the parsers' fast paths. None of them holds Python's lock for long."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plmflow.core.arrow import Bytes, Indices, pack_strings

WINDOW = 128
MAX_DIGITS = 9
# Padding follows every chunk, so that looking ahead from any position stays inside the buffer.
PADDING = b"~" * 2 * WINDOW
MAX_CHUNK_BYTES = 64 << 20
# This limits a chunk's lines or tags, each of which costs a parser up to a hundred bytes.
MAX_MARKS = 5_000_000


def cut_into_chunks(blocks: Iterable[bytes], boundary: bytes, cut_at: int) -> Iterator[bytes]:
    """Join blocks into padded chunks that end `cut_at` bytes into a boundary.

    The last holds what is left, and one of over MAX_CHUNK_BYTES may end anywhere.
    """
    held: list[bytes | memoryview] = []
    held_bytes = 0
    for block in blocks:
        found = block.rfind(boundary)
        if found < 0:
            held.append(block)
            held_bytes += len(block)
            if held_bytes > MAX_CHUNK_BYTES:
                yield b"".join([*held, PADDING])
                held, held_bytes = [], 0
            continue
        view = memoryview(block)
        yield b"".join([*held, view[: found + cut_at], PADDING])
        held = [view[found + cut_at :]]
        held_bytes = len(held[0])
    yield b"".join([*held, PADDING])


def is_crowded(chunk: bytes, mark: bytes) -> bool:
    """Tell whether a chunk holds too many of a character. An ordinary chunk is too short to need counting."""
    return len(chunk) > MAX_MARKS and chunk.count(mark) > MAX_MARKS


class Scan:
    def __init__(self, padded_chunk: bytes) -> None:
        self.bytes: Bytes = np.frombuffer(padded_chunk, np.uint8)
        self.size = len(padded_chunk) - len(PADDING)
        # The eight bytes that start at each position are viewed as one number.
        self._words: NDArray[np.uint64] = np.ndarray((len(padded_chunk) - 7,), "<u8", padded_chunk, strides=(1,))

    def positions_of(self, character: bytes) -> Indices:
        return np.flatnonzero(self.bytes == ord(character))

    def words_at(self, positions: Indices) -> NDArray[np.uint64]:
        return self._words[positions]

    def reads(self, positions: Indices, text: bytes) -> NDArray[np.bool_]:
        """Tell whether `text` starts at each position."""
        found = np.ones(len(positions), bool)
        for start in range(0, len(text), 8):
            found &= starts_with(self._words[positions + start], text[start : start + 8])
        return found

    def next_of(self, positions: Indices, character: bytes) -> Indices | None:
        """Find where `character` next stands after each position. Return None if some are not close by."""
        distances = (sliding_window_view(self.bytes, WINDOW)[positions] == ord(character)).argmax(axis=1)
        found: Indices = positions + distances
        return found if (self.bytes[found] == ord(character)).all() else None

    def integers_at(self, positions: Indices) -> tuple[Indices, Indices]:
        """Read the number at each position, and where it ends. It is -1 if there is none or it is too long."""
        values = np.zeros(len(positions), np.int64)
        ends = positions.copy()
        for _ in range(MAX_DIGITS + 1):
            digits = self.bytes[ends] - np.uint8(ord("0"))
            is_digit = digits < 10
            if not is_digit.any():
                break
            values = np.where(is_digit, values * 10 + digits, values)
            ends += is_digit
        return np.where((ends > positions) & (ends - positions <= MAX_DIGITS), values, -1), ends

    def strings(self, starts: Indices, ends: Indices) -> pa.Array:
        """Copy out spans that are in order and do not overlap."""
        spans_and_gaps = pack_strings(self.bytes, np.column_stack([starts, ends]).ravel())
        return spans_and_gaps.take(np.arange(0, 2 * len(starts), 2))


def starts_with(words: NDArray[np.uint64], text: bytes) -> NDArray[np.bool_]:
    kept = words if len(text) == 8 else words & np.uint64((1 << 8 * len(text)) - 1)
    matches: NDArray[np.bool_] = kept == np.uint64(int.from_bytes(text, "little"))
    return matches


def column_by_record(record_starts: Indices, positions: Indices, values: Indices) -> pa.Array:
    """Give each record the last value found in it, or null."""
    column = np.full(len(record_starts), -1, np.int32)
    column[np.searchsorted(record_starts, positions[values >= 0], side="right") - 1] = values[values >= 0]
    return pa.array(column, mask=column < 0)
