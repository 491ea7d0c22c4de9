"""What a method is. Planning imports this, so tensors are only named here, never made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

from plmflow.core.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Range:
    """The range in which the search looks for a hyperparameter. It goes in that field's annotation."""

    low: float
    high: float
    log: bool = False
    whole: bool = False
    """Whether the values are integers. plmflow sets this from the hyperparameter's type."""


@dataclass(frozen=True)
class History:
    """One record's past, and what is known of it."""

    present: tuple[bool, ...]
    """Whether each release held it, oldest first. For `replay` the last is the release before the task's."""
    length: int = 0
    """The number of residues."""
    taxon: int | None = None
    """Its NCBI taxon in the last release that held it, if that gave one."""
    members: int | None = None
    """How many proteins its UniRef entry stood for in that release, if that said."""

    @property
    def multiplicity(self) -> int:
        return sum(self.present)

    @property
    def releases_since_seen(self) -> int:
        """How many releases ago it was last held, which is 0 if the last release holds it."""
        return self.present[::-1].index(True)


class Batch(Protocol):
    """What a loss sees of a micro-batch. Its tensors have a row for each masked residue."""

    logits: Tensor
    targets: Tensor
    noise: Tensor
    """Random numbers, uniform on [0, 1), that are the same however the batch is cut or the run is resumed."""
    weights: Mapping[str, Tensor]
    """The model's parameters by name. Gradients flow through them."""
    state: Mapping[str, Tensor]

    def cross_entropy(self, targets: Tensor | None = None) -> Tensor:
        """Return each row's cross-entropy, against the true residues unless others are given."""

    def embeddings(self) -> Tensor:
        """Return the vectors after the final norm. Gradients flow through them, and they cost another pass."""

    def logits_with(self, weights: Mapping[str, Tensor]) -> Tensor:
        """Return the logits of the same model with other weights, with no gradient."""


class Task(Protocol):
    """The state of one year's training, as a method's hooks see it."""

    step: int
    """How many steps the model has taken, in this task and those before it."""
    weights: dict[str, Tensor]
    """The fp32 parameters by name. Edit them in place or assign to them; either reaches the optimiser's copy."""
    state: dict[str, Tensor]
    """The method's own tensors. They are saved with the run, and carried to the next task."""

    def fresh_weights(self) -> dict[str, Tensor]:
        """Draw weights from the initialisation. The seed and the step fix the draw."""


@dataclass(frozen=True)
class Term:
    """A part of the loss: each step draws one batch from this set of the task's year, or from this dataset."""

    draws_from: str
    weight: float = 1.0
    loss: Callable[[Batch], Tensor] | None = None
    """Gives a value for each row of a batch, or one for all, whose mean is the term. The default is cross-entropy."""
    record_weight: Callable[[History], float] | None = None
    """Gives how often to draw a record, relative to the others, in place of the set's own weights."""


class Method(Settings):
    """A way to keep a model up to date. A subclass's fields are its hyperparameters."""

    continues: ClassVar[bool] = True
    """Whether a task starts from the year before's pre-decay state, or from new weights."""
    acts_on_first_task: ClassVar[bool] = False
    """Whether it acts on a model's first task. If not, that task is plain training, which methods share."""

    def terms(self) -> list[Term]:
        return [Term("release")]

    def first_terms(self) -> list[Term]:
        """Return the loss terms of a model's first task, which has no past to draw from."""
        return [Term("release")]

    def start_task(self, task: Task) -> None:
        """This hook is called once before a task's first step, however often the run is resumed."""

    def after_step(self, task: Task) -> None:
        """This hook is called after every optimiser step."""
