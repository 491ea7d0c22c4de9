"""A run: one phase of training, in a folder named by everything that decides its weights."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core.allocation import Allocation
from plmflow.core.checksums import checked, problem_of
from plmflow.core.documents import Document, read_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.methods.config import Objective
from plmflow.training.config import TrainingConfig
from plmflow.training.phase import Phase

if TYPE_CHECKING:
    from plmflow.corpus.manifest import Corpus

log = logging.getLogger(__name__)

MANIFEST = "run.json"
STATE = "state.safetensors"
PREVIOUS_STATE = "state.previous.safetensors"
CHECKPOINT = "checkpoint"
SNAPSHOTS = "snapshots"
METRICS = "metrics.jsonl"


def keep_as_previous(folder: Path) -> None:
    """Keep the state under a second name before a save replaces it, if the file system has hard links."""
    (folder / PREVIOUS_STATE).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / PREVIOUS_STATE).hardlink_to(folder / STATE)


def can_fall_back(folder: Path) -> bool:
    return not problem_of(folder / PREVIOUS_STATE)


def settle_state(folder: Path, parent: Path | None) -> None:
    """Check the state that a job will start from. A damaged one gives way to the save before it."""
    if (problem := problem_of(folder / STATE)) and can_fall_back(folder):
        (folder / PREVIOUS_STATE).replace(folder / STATE)
        log.warning(
            "%s is damaged (%s), so the run goes on from step %s", folder / STATE, problem, saved_step_in(folder)
        )
    if (folder / STATE).exists():
        checked(folder / STATE)
    elif parent:
        checked(parent / STATE)


def saved_step_in(folder: Path) -> int | None:
    """Read the step from the header of the run's state, which needs no torch."""
    try:
        with (folder / STATE).open("rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), 100 << 20)))
        return int(json.loads(header["__metadata__"]["plmflow"])["step"])
    except (OSError, KeyError, ValueError):
        return None


# Raise this when a change to the code changes what a run computes.
NUMERICS_VERSION = 1


@dataclass(frozen=True)
class LossTerm:
    corpus: "Corpus"
    weight: float
    name: str = "data"
    index: int | None = None
    """Its index among the objective's terms, which decides its loss."""
    mix: Sequence[tuple["Corpus", float]] = ()
    """Other corpora, each with its share of the term's draws."""

    def description(self) -> Document:
        mix = [{"corpus": corpus.digest, "share": share} for corpus, share in self.mix]
        return {"corpus": self.corpus.digest, "weight": self.weight, **({"mix": mix} if mix else {})}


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
        """Return everything that decides the final weights."""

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
    """The checkpoint that a run with no parent starts from, in a folder named by its contents."""
    objective: Objective = field(default_factory=Objective)

    def description(self) -> Document:
        return {
            "numerics_version": NUMERICS_VERSION,
            "parent": self.parent.name if self.parent else None,
            **({"initial": self.initial.name} if self.initial and not self.parent else {}),
            "terms": [term.description() for term in self.terms],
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
    """All that a rank needs to know in order to train."""

    run: Trainable
    allocation: Allocation
    validation: tuple[Path, int] | None
    """The validation set's folder, and the seed of its masks."""
    deadline: float | None
    log: Path | None
    training_module: str
    """The name of the function that makes the `TrainingModule`. It is only a name, since that needs torch."""
    pause_at: int | None
