"""Mutants such as `A14D`, `A14D:K20R` or `p.Ala14Asp`, checked against their protein."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from Bio.Data.IUPACData import protein_letters_3to1_extended

from plmflow.core.arrow import Indices, unpack_strings
from plmflow.core.errors import InputError
from plmflow.models.architectures import Alphabet

COLUMN = "mutant"

_LETTER_OF = {name.upper(): letter for name, letter in protein_letters_3to1_extended.items()} | {"SEC": "U"}
_RESIDUE = f"{'|'.join(_LETTER_OF)}|[A-Z]"
_SUBSTITUTION = re.compile(rf"({_RESIDUE})(-?[0-9]{{1,7}})({_RESIDUE}|=)", re.IGNORECASE | re.ASCII)
_SEPARATORS = re.compile(r"(?:[:;,/+_|&\s]|(?<=[0-9][A-Za-z=])-|(?<=[0-9][A-Za-z]{3})-)+")
# HGVS may name the protein first, and puts brackets around a list or a prediction.
_HGVS_MARKS = re.compile(r"^\S+?:(?=p\.)|(?<![A-Za-z])p\.|[\[\]()]", re.IGNORECASE)
_WILD_TYPE = re.compile(r"_?wt|_sy|wild[ _-]?type|=", re.IGNORECASE)
# X is a stop to ANNOVAR and an unknown residue to others, and neither has a score.
_UNSCORABLE = re.compile(
    r"[0-9][a-z]{0,3}(fs|ext)|[0-9](del|ins|dup|ter|stop)|[0-9](x|xaa|[-~?._])(?![a-z0-9])"
    r"|\*|\N{GREEK CAPITAL LETTER DELTA}|(?<![a-z])(del|ins|ter)[a-z]*[0-9]|^(0|\?|n/?a)$",
    re.IGNORECASE,
)


class Unscorable(InputError):
    """A mutant that is well formed, and is more than substitutions."""


@dataclass(frozen=True, slots=True)
class Mutant:
    positions: list[int]
    """The mutated positions, counted from 1."""
    residues: str
    """The residue that each position becomes."""

    @classmethod
    def parse(
        cls, text: str, place: object, sequence: str, offset: int = 0, alphabet: Alphabet | None = None
    ) -> "Mutant":
        """Read a mutant whose positions are `offset` above those of the sequence."""
        bare, quoted = _HGVS_MARKS.sub("", text).strip(), repr(text[:60])
        if _UNSCORABLE.search(bare):
            cause = f"{quoted} is not a list of substitutions: it has a stop, an insertion, a deletion or an unknown"
            raise Unscorable(place, cause, "Remove it. 'plmflow score --skip-unscorable' leaves its score empty.")
        changes: dict[int, str] = {}
        for word in [] if _WILD_TYPE.fullmatch(bare) else _SEPARATORS.split(bare):
            if not (match := _SUBSTITUTION.fullmatch(word)):
                remedy = "Write it as A14D, A14D:K20R or p.Ala14Asp."
                raise InputError(place, f"{quoted} is not a list of substitutions", remedy)
            old, new = (_LETTER_OF.get(name.upper(), name.upper()) for name in (match[1], match[3]))
            position = int(match[2]) - offset
            remedy = f"The sequence's first residue is number {1 + offset}. 'plmflow score --offset' shifts that."
            if not 1 <= position <= len(sequence):
                raise InputError(place, f"{word} lies outside the sequence of {len(sequence)} residues", remedy)
            if sequence[position - 1] != old:
                cause = f"{word} expects {old} at position {match[2]}, but the sequence has {sequence[position - 1]}"
                raise InputError(place, cause, remedy)
            if position in changes:
                raise InputError(place, f"{text[:60]} changes position {match[2]} twice", "Give each its own row.")
            changes[position] = old if new == "=" else new
            for letter in (letter for letter in (old, changes[position]) if alphabet and letter not in alphabet.tokens):
                raise Unscorable(place, f"the model has no token for {letter}", "Remove the row.")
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
