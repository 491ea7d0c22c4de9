"""Asking a method's `record_weight` about each kind of record, and not about each record."""

from collections.abc import Callable
from numbers import Real
from typing import Any

from plmflow.core.errors import InputError
from plmflow.methods.base import History
from plmflow.methods.user_code import blaming_user_code

MAX_WEIGHT = 1_000_000
DETAILS = ("length", "taxon", "members")


class NeedsDetail(BaseException):
    """The method read a detail that it was not given. It is no `Exception`, so that the method cannot swallow it."""


class _LazyHistory(History):
    """A history that has only some details. A method that reads none is so asked once for each past."""

    def __getattribute__(self, name: str) -> Any:
        if name in DETAILS and name not in vars(self):
            raise NeedsDetail(name)
        return super().__getattribute__(name)


def weight_of(
    weigh: Callable[[History], float], source: str, present: tuple[bool, ...], **details: int | None
) -> float:
    history = object.__new__(_LazyHistory)
    vars(history).update(details, present=present)
    with blaming_user_code():
        weight = weigh(history)
    if not isinstance(weight, float | Real) or not 0 <= float(weight) <= MAX_WEIGHT:
        cause = f"its record_weight gave {weight!r} for the history {present}" + (f" with {details}" if details else "")
        raise InputError(source, cause, f"Give a number from 0 to {MAX_WEIGHT:,}.")
    return float(weight)
