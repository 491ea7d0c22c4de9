"""A task's examples, from a database's records or a table's rows."""

import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from plmflow.benchmarks.peer.databases import numbers_of
from plmflow.benchmarks.peer.tasks import NO_LABEL, SPLITS, Task
from plmflow.core.errors import InputError
from plmflow.core.rng import key_of, permutation
from plmflow.core.tables import Row, Sheet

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
        """Where there is only one of train and valid, cut it in two. Says what was done."""
        if self.lacking not in (["train"], ["valid"]):
            return ""
        lacking = self.lacking[0]
        pool = self._splits["train"] or self._splits["valid"]
        shuffled = [pool[index] for index in permutation(key_of("peer"), len(pool))]
        held_out = math.ceil(len(pool) / 5)
        self._splits |= {"train": shuffled[held_out:], "valid": shuffled[:held_out]}
        return f"it has no {lacking} split, so the other was cut 4:1"

    def tables(self) -> dict[str, pa.Table]:
        """Each split's `proteins` (one, or a pair) and `target`."""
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
