"""A run: one phase of training, in a folder named by everything that decides its weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.manifest import Corpus
from plmflow.methods.config import Objective
from plmflow.training.config import TrainingConfig
from plmflow.training.files import MANIFEST, SNAPSHOTS
from plmflow.training.phase import Phase

# Raise this when a change to the code changes what a run computes.
NUMERICS_VERSION = 1


@dataclass(frozen=True)
class LossTerm:
    corpus: Corpus
    weight: float
    name: str = "data"
    index: int | None = None
    """Which of the lesson's terms it is, and so whose loss it has."""


def without_empty(terms: Sequence[LossTerm], place: str) -> list[LossTerm]:
    """Drop the terms that have nothing to draw. One left alone is the whole loss."""
    kept = [term for term in terms if term.corpus.rows]
    if not any(term.weight > 0 for term in kept):
        raise InputError(
            place,
            "there is nothing to train on once the validation proteins and their relatives are removed",
            "Check the release, the validation set and the method's weights.",
        )
    return [replace(kept[0], weight=1.0)] if len(kept) == 1 else kept


class Trainable(ABC):
    """Any training that can be launched and resumed. It is plain data, since it is sent to every rank."""

    root: Path
    parent: Path | None = None

    @abstractmethod
    def description(self) -> Document:
        """Everything that decides the final weights."""

    @property
    @abstractmethod
    def settings(self) -> TrainingConfig: ...

    @property
    @abstractmethod
    def steps(self) -> range: ...

    @abstractmethod
    def learning_rate(self, step: int) -> float: ...

    @property
    def keeps_state(self) -> bool:
        """Whether another run may start from this one's end."""
        return False

    @property
    def folder(self) -> Path:
        return self.root / fingerprint(self.description())

    @property
    def is_finished(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def snapshot(self, step: int) -> Path:
        return self.folder / SNAPSHOTS / str(step)


@dataclass(frozen=True)
class Run(Trainable):
    root: Path
    phase: Phase
    terms: Sequence[LossTerm]
    parent: Path | None = None
    """The folder of the run whose final state this one starts from."""
    initial: Path | None = None
    """With no parent: the checkpoint to start from, in a folder named by its contents."""
    objective: Objective = field(default_factory=Objective)

    def description(self) -> Document:
        return {
            "numerics_version": NUMERICS_VERSION,
            "parent": self.parent.name if self.parent else None,
            **({"initial": self.initial.name} if self.initial and not self.parent else {}),
            "terms": [{"corpus": term.corpus.digest, "weight": term.weight} for term in self.terms],
            "settings": self.phase.settings(),
            **self.objective.identity(),
        }

    @property
    def settings(self) -> TrainingConfig:
        return self.phase.training

    @property
    def steps(self) -> range:
        return self.phase.steps

    def learning_rate(self, step: int) -> float:
        return self.phase.learning_rate(step)

    @property
    def keeps_state(self) -> bool:
        return self.phase.kind == "stable" or self.phase.hands_on


def read_manifest(folder: Path) -> Document:
    return read_document(folder / MANIFEST, "run")


@dataclass(frozen=True)
class LaunchSpec:
    """All that a rank needs to know."""

    run: Trainable
    allocation: Allocation
    validation: tuple[Path, int] | None
    """The validation set's folder, and the seed of its masks."""
    deadline: float | None
    log: Path | None
    training_module: str
    """The function that makes the course from this order, a device and a rank. A name, since it needs torch."""
    pause_at: int | None
