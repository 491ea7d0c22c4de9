"""What a method is. Planning imports this, so tensors are only named here, never made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from plmflow.core.settings import Settings
from plmflow.core.values import SetName

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Range:
    """In a hyperparameter's annotation: where the search looks for it."""

    low: float
    high: float
    log: bool = False
    whole: bool = False
    """Set for you, from the hyperparameter's type."""


@dataclass(frozen=True)
class History:
    """One record's past."""

    present: tuple[bool, ...]
    """Whether each release held it, oldest first. For `replay` the last is the release before the task's."""

    @property
    def multiplicity(self) -> int:
        return sum(self.present)

    @property
    def releases_since_seen(self) -> int:
        """0 if the last release holds it."""
        return self.present[::-1].index(True)


class Batch(Protocol):
    """What a loss sees of a micro-batch. Its tensors have a row for each masked residue."""

    logits: Tensor
    targets: Tensor
    noise: Tensor
    """Uniform on [0, 1), and the same however the batch is cut or the run is resumed."""
    weights: Mapping[str, Tensor]
    """The parameters by name, differentiable."""
    state: Mapping[str, Tensor]

    def cross_entropy(self, targets: Tensor | None = None) -> Tensor:
        """Of each row, against the true residues unless others are given."""

    def embeddings(self) -> Tensor:
        """The vectors after the final norm, differentiable. They cost another pass."""

    def logits_with(self, weights: Mapping[str, Tensor]) -> Tensor:
        """Those of the same model with other weights, with no gradient."""


class Task(Protocol):
    """What a hook sees."""

    step: int
    """How many steps the model has taken, in this task and those before it."""
    weights: dict[str, Tensor]
    """The fp32 parameters by name. Edit them in place or assign to them; either reaches the optimiser's copy."""
    state: dict[str, Tensor]
    """The method's own tensors. They are saved with the run, and carried to the next task."""

    def fresh_weights(self) -> dict[str, Tensor]:
        """A draw from the initialisation, fixed by the seed and the step."""


@dataclass(frozen=True)
class Term:
    """A part of the loss: each step draws one batch from this set of the task's year."""

    draws_from: SetName
    weight: float = 1.0
    loss: Callable[[Batch], Tensor] | None = None
    """A value for each row of the batch, or one for all. The term is its mean. By default, the cross-entropy."""
    record_weight: Callable[[History], float] | None = None
    """How often to draw a record, relative to the others, in place of the set's own weights."""


class Method(Settings):
    """Its fields are its hyperparameters."""

    continues: ClassVar[bool] = True
    """Whether a task starts from the year before's pre-decay state, or from new weights."""
    acts_on_first_task: ClassVar[bool] = False
    """If not, a model's first task is plain training on the release, and is shared with the other methods."""

    def terms(self) -> list[Term]:
        return [Term("release")]

    def first_terms(self) -> list[Term]:
        """The loss of a model's first task, which has no past to draw from."""
        return [Term("release")]

    def start_task(self, task: Task) -> None:
        """Called once before a task's first step, however often the run is resumed."""

    def after_step(self, task: Task) -> None:
        """Called after every optimiser step."""
