"""What a method is."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from plmflow.core.config import SetName
from plmflow.core.settings import Settings


@dataclass(frozen=True)
class Term:
    """A part of the loss: each step draws one batch from this set of the task's year."""

    draws_from: SetName
    weight: float = 1.0


class Method(Settings):
    """Its fields are its hyperparameters."""

    continues: ClassVar[bool] = True
    """Whether a task starts from the year before's pre-decay state, or from new weights."""

    def first_terms(self) -> list[Term]:
        """The loss of a model's first task. Methods that agree on it share that run."""
        return [Term("release")]

    @abstractmethod
    def terms(self) -> list[Term]:
        """The loss of every later task."""
