"""Mutants such as `A14D` or `A14D:K20R`, checked against their protein."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import Indices, unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.tables import Row

COLUMN = "mutant"

_SUBSTITUTION = re.compile(r"([A-Z])([0-9]{1,7})([A-Z])")
_SEPARATORS = re.compile(r"[:;,/+\s]+")
_WILD_TYPE = "WT"


@dataclass(frozen=True, slots=True)
class Mutant:
    positions: list[int]
    """The mutated positions, counted from 1."""
    residues: str
    """The residue that each position becomes."""

    @classmethod
    def of(cls, row: Row, sequence: str) -> "Mutant":
        text = row.text(COLUMN).upper()
        changes: dict[int, str] = {}
        for word in [] if text == _WILD_TYPE else _SEPARATORS.split(text):
            if not (match := _SUBSTITUTION.fullmatch(word)):
                remedy = "Write it as A14D, or A14D:K20R. Stops, insertions and deletions cannot be scored."
                raise InputError(row.place, f"{text[:60]!r} is not a list of substitutions", remedy)
            position = int(match[2])
            remedy = "Positions count from 1 in the whole sequence; check the mutant and the sequence."
            if not 1 <= position <= len(sequence):
                raise InputError(row.place, f"{word} lies outside the sequence of {len(sequence)} residues", remedy)
            if sequence[position - 1] != match[1]:
                cause = (
                    f"{word} expects {match[1]} at position {position}, but the sequence has {sequence[position - 1]}"
                )
                raise InputError(row.place, cause, remedy)
            if position in changes:
                raise InputError(row.place, f"{text[:60]} changes position {position} twice", "Give each its own row.")
            changes[position] = match[3]
        return cls(list(changes), "".join(changes.values()))


def as_table(mutants: Iterable[Mutant]) -> pa.Table:
    listed = list(mutants)
    positions = pa.array([mutant.positions for mutant in listed], pa.list_(pa.int32()))
    return pa.table({"positions": positions, "residues": pa.array([mutant.residues for mutant in listed], pa.string())})


def substitutions_of(mutants: pa.Table) -> tuple[Indices, Indices, Indices]:
    """List, for every substitution, its mutant's row, its position, and the new residue's letter as a byte."""
    letters, offsets = unpack_strings(mutants["residues"].combine_chunks())
    positions = mutants["positions"].combine_chunks().flatten().to_numpy()
    return np.repeat(np.arange(len(mutants)), np.diff(offsets)), positions.astype(np.int64), letters.astype(np.int64)
