"""PEER's LMDB databases. Their records are pickles, which are read without calling anything that they name."""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from plmflow.core.errors import InputError, first_line


class _Type:
    """Stands in for NumPy's dtype, which a pickle could make point at any memory."""

    def __init__(self, code: str, *_: object) -> None:
        self.code, self.byte_order = code, "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(self, *_: object) -> None:
        self._type, self._data = _Type("u1"), b""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, self._type, _, self._data = state

    @classmethod
    def scalar(cls, kind: _Type, data: bytes) -> "_Array":
        array = cls()
        array._type, array._data = kind, data
        return array

    def numbers(self) -> list[float]:
        kind = np.dtype(f"{self._type.byte_order}{self._type.code}")
        if kind.kind not in "biuf":
            raise ValueError(f"an array of {kind} is not one of numbers")
        return list(np.frombuffer(self._data, kind).tolist())


_STAND_INS = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _Array.scalar,
    "numpy.core.numeric._frombuffer": lambda data, kind, *_: _Array.scalar(kind, data),
    # How protocol 2 holds bytes.
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}"):
            return stand_in
        raise pickle.UnpicklingError(f"it would call {module}.{name}")


def numbers_of(value: Any) -> list[float]:
    """A record's number, list or array, flat."""
    if isinstance(value, _Array):
        return value.numbers()
    return [n for item in value for n in numbers_of(item)] if isinstance(value, list | tuple) else [float(value)]


def read_records(path: Path, place: str) -> Iterator[tuple[str, Any]]:
    """Each record's place and contents, from a `data.mdb`."""
    try:
        with lmdb.open(str(path), subdir=False, readonly=True, lock=False) as database, database.begin() as reader:
            # LMDB maps the file, so reading past a cut would kill the process.
            if (database.info()["last_pgno"] + 1) * database.stat()["psize"] > path.stat().st_size:
                raise InputError(place, "it is truncated", "Download or copy it again.")
            for index in range(int(numbers_of(_load(reader.get(b"num_examples"), f"{place}, num_examples"))[0])):
                record_place = f"{place}, record {index}"
                yield record_place, _load(reader.get(str(index).encode()), record_place)
    except lmdb.Error as error:
        raise InputError(place, f"it is no LMDB database ({first_line(error)})", "Download or copy it again.") from None


def _load(pickled: Any, place: str) -> Any:
    try:
        return _Unpickler(io.BytesIO(pickled or b"")).load()
    # A damaged pickle can raise anything.
    except Exception as error:
        cause = f"it is missing or is not plain data ({first_line(error)})"
        raise InputError(place, cause, "Use PEER's own archive.") from None
