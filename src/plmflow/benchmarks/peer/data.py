"""Reading PEER's tasks, each from the best of what a folder holds: its archive, that archive unpacked, or a table.

The archives hold LMDB databases. Their records are pickles, which are read without running any of their code.
"""

import io
import logging
import math
import pickle
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import lmdb
import numpy as np
import pyarrow as pa

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents
from plmflow.benchmarks.downloads import PinnedFile
from plmflow.benchmarks.peer.tasks import NO_LABEL, SPLITS, TASKS, Task
from plmflow.core.checksums import checksum_of
from plmflow.core.errors import InputError, first_line
from plmflow.core.rng import key_of, permutation
from plmflow.core.tables import Row, Sheet
from plmflow.sources.containers import reporting_damage
from plmflow.sources.folders import files_under, plain_name, sheet_of, streams_of

log = logging.getLogger(__name__)


class _Type:
    """A stand-in for NumPy's dtype, which a pickle could otherwise make point at any memory."""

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
    # Pickle's protocol 2 holds bytes in this way.
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if stand_in := _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}"):
            return stand_in
        raise pickle.UnpicklingError(f"it would call {module}.{name}")


def numbers_of(value: Any) -> list[float]:
    """Flatten a record's number, list or array."""
    if isinstance(value, _Array):
        return value.numbers()
    return [n for item in value for n in numbers_of(item)] if isinstance(value, list | tuple) else [float(value)]


def read_records(path: Path, place: str) -> Iterator[tuple[str, Any]]:
    """Yield the place and the contents of each record of a `data.mdb`."""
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


FLIP_COLUMNS = ("sequence", "target", "set", "validation")


def sequence_fields(task: Task) -> list[str]:
    return ["sequence"] if task.flip_table else ["primary_1", "primary_2"] if task.is_pair else ["primary"]


class Examples:
    def __init__(self, task: Task) -> None:
        self._task, self._fields = task, sequence_fields(task)
        self._splits: dict[str, list[Any]] = {split: [] for split in SPLITS}

    @property
    def lacking(self) -> list[str]:
        return [split for split, examples in self._splits.items() if not examples]

    def add_records(self, split: str, records: Iterable[tuple[str, Any]]) -> None:
        for place, record in records:
            try:
                sequences = [record[field] for field in self._fields]
                sequences = [text.decode() if isinstance(text, bytes) else str.strip(text) for text in sequences]
                target = numbers_of(record[self._task.target])
                if self._task.is_per_residue and "valid_mask" in record:
                    known = numbers_of(record["valid_mask"])
                    target = [label if is_known else NO_LABEL for label, is_known in zip(target, known, strict=True)]
            except (KeyError, TypeError, ValueError) as error:
                cause = f"it is no example of {self._task.name} ({error!r})"
                raise InputError(place, cause, "Use PEER's own archive.") from None
            self._add(place, split, sequences, target)

    def add_flip_rows(self, sheet: Sheet) -> None:
        for row in sheet:
            if (split := row.get("set").lower()) in ("train", "test"):
                is_held_out = split == "train" and row.get("validation").lower() in ("true", "1", "1.0")
                self._add_row(row, "valid" if is_held_out else split)

    def add_rows(self, sheet: Sheet) -> None:
        names = {"test": "test"} | self._task.split_names
        for row in sheet:
            if (split := row.text("split").lower()) not in names:
                raise InputError(row.place, f"there is no split '{split}'", f"Use {', '.join(self._task.split_names)}.")
            self._add_row(row, names[split])

    def borrow_lacking_split(self) -> str:
        """If only one of train and valid is there, cut it in two, and return a sentence that says so."""
        if self.lacking not in (["train"], ["valid"]):
            return ""
        lacking = self.lacking[0]
        pool = self._splits["train"] or self._splits["valid"]
        shuffled = [pool[index] for index in permutation(key_of("peer"), len(pool))]
        held_out = math.ceil(len(pool) / 5)
        self._splits |= {"train": shuffled[held_out:], "valid": shuffled[:held_out]}
        return f"it has no {lacking} split, so the other was cut 4:1"

    def tables(self) -> dict[str, pa.Table]:
        """Return each split's table, whose columns are `proteins` (one, or a pair) and `target`."""
        task = self._task
        kind = pa.list_(pa.int8()) if task.is_per_residue else pa.int64() if task.classes else pa.float64()
        schema = pa.schema([("proteins", pa.list_(pa.string())), ("target", kind)])
        return {split: pa.table([*zip(*rows, strict=True)], schema=schema) for split, rows in self._splits.items()}

    def _add_row(self, row: Row, split: str) -> None:
        field = self._task.target
        if self._task.is_per_residue:
            target = [float(ord(digit) - ord("0")) for digit in row.text(field)]
        else:
            target = [row.number(field)]
        self._add(row.place, split, [row.text(name) for name in self._fields], target)

    def _add(self, place: str, split: str, sequences: list[str], target: list[float]) -> None:
        task = self._task
        remedy = "Correct it, or use PEER's own archive."
        proteins = [sequence.upper()[slice(*task.kept)] for sequence in sequences]
        if not all(proteins):
            raise InputError(place, f"its sequence has no residue {task.kept[0] + 1}", remedy)
        if len(target) != (expected := len(proteins[0]) if task.is_per_residue else 1):
            raise InputError(place, f"it has {len(target)} values of {task.target}, not {expected}", remedy)
        labels = range(NO_LABEL if task.is_per_residue else 0, task.classes)
        for value in set(target):
            if not math.isfinite(value) or (task.classes and (value % 1 or int(value) not in labels)):
                kind = f"a class from 0 to {task.classes - 1}" if task.classes else "a finite number"
                raise InputError(place, f"{task.target} holds {value:g}, which is not {kind}", remedy)
        values = list(map(int, target)) if task.classes else target
        self._splits[split].append((proteins, values if task.is_per_residue else values[0]))


DATABASE = "data.mdb"


def read(folder: Path, scratch: Path) -> Contents:
    return Contents(list(TASKS), _parts(files_under(folder), scratch))


def _parts(files: list[Path], scratch: Path) -> Iterator[BenchmarkPart]:
    for task in TASKS.values():
        examples, verified, shortfall = Examples(task), False, ""
        if archive := next((file for file in files if _is_archive_of(task, file)), None):
            verified = checksum_of(archive) == task.md5
            _read_archive(task, archive, scratch, examples)
        elif unpacked := _unpacked_files(task, files):
            for split, file in unpacked.items():
                if task.flip_table:
                    examples.add_flip_rows(sheet_of(file, FLIP_COLUMNS))
                else:
                    examples.add_records(split, read_records(file, str(file)))
        elif table := next((file for file in files if _task_of_table(file) is task), None):
            examples.add_rows(sheet_of(table, ["split", *sequence_fields(task), task.target]))
            notes = ["it was read from a table, not from PEER's archive", examples.borrow_lacking_split()]
            shortfall = "; ".join(filter(None, notes))
        else:
            continue
        if examples.lacking:
            log.warning("%s is left out, since it has no %s split", task.name, " and no ".join(examples.lacking))
        else:
            yield BenchmarkPart(task.name, examples.tables(), verified=verified, shortfall=shortfall)


def _is_archive_of(task: Task, file: Path) -> bool:
    if not task.flip_table:
        return file.name == task.archive
    if file.suffix != ".zip" or "splits" not in file.name:
        return False
    with reporting_damage(str(file)), zipfile.ZipFile(file) as archive:
        return task.flip_table in (PurePosixPath(name).name for name in archive.namelist())


def _read_archive(task: Task, archive: Path, scratch: Path, examples: Examples) -> None:
    for stream in streams_of(archive, lambda name: name == (task.flip_table or DATABASE)):
        if task.flip_table:
            examples.add_flip_rows(sheet_of(stream, FLIP_COLUMNS))
        elif split := _split_of(task, Path(stream.place.rpartition(" > ")[2])):
            with (scratch / DATABASE).open("wb") as file:
                shutil.copyfileobj(stream.as_file(), file)
            examples.add_records(split, read_records(scratch / DATABASE, stream.place))


def _unpacked_files(task: Task, files: list[Path]) -> dict[str, Path]:
    if task.flip_table:
        table = next((file for file in files if plain_name(file) == task.flip_table), None)
        return {"all": table} if table else {}
    return {split: file for file in reversed(files) if file.name == DATABASE and (split := _split_of(task, file))}


def _split_of(task: Task, database: Path) -> str | None:
    return {f"{task.stem}_{name}.lmdb": split for name, split in task.split_names.items()}.get(database.parent.name)


def _task_of_table(file: Path) -> Task | None:
    """Find a table's task. The table is named as the task or its archive, with anything after another `_`."""
    name = plain_name(file)
    if not name.endswith(".csv"):
        return None
    stems = {stem: task for task in TASKS.values() for stem in (task.name, task.stem)}
    fitting = [stem for stem in stems if f"{name.removesuffix('.csv')}_".startswith(f"{stem}_")]
    return stems[max(fitting, key=len)] if fitting else None


def downloads() -> list[PinnedFile]:
    return [PinnedFile(task.archive, task.address, task.md5) for task in TASKS.values()]


def test_proteins(data: BenchmarkData, task: str) -> Iterator[tuple[str, str]]:
    for row, proteins in enumerate(data.tables(task)["test"]["proteins"].to_pylist()):
        yield from ((f"test.{row}.{side}", sequence) for side, sequence in enumerate(proteins, start=1))
