"""What the trainer needs of whatever it trains: a language model, or a head on one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from torch import Tensor

from plmflow.core.documents import Document
from plmflow.models.tensors import Tensors
from plmflow.training.engine import Engine
from plmflow.training.metrics import Row
from plmflow.training.state import State

StepData = TypeVar("StepData")


class TrainingModule(ABC, Generic[StepData]):
    """Every rank has one. It is made with the weights that a new run starts from."""

    engine: Engine

    def restore(self, state: State) -> None:
        """From this run's last save, or from its parent's end."""
        self.engine.restore(state)

    @abstractmethod
    def describe(self) -> str:
        """How it computes: its kernels and the size of its micro-batches."""

    def begin(self, step: int) -> None:
        """Before the run's first step, and not on resuming it."""

    @abstractmethod
    def data_from(self, step: int) -> Iterator[StepData]:
        """For this step and each later one of the run. It must be a pure function of the step."""

    @abstractmethod
    def accumulate(self, data: StepData) -> Tensor:
        """Take the gradient. Gives this rank's share of each term of the loss."""

    def after_step(self, steps_done: int) -> None:
        """On every rank."""

    def measure(self, steps_done: int) -> Row:
        """On every rank, after each step: metrics that the ranks work out together, outside the step's time."""
        return {}

    def own_state(self) -> Tensors:
        """What to save beside the engine's."""
        return {}

    @abstractmethod
    def metrics(self, steps_done: int, data: StepData, losses: list[float], seconds: float) -> Row:
        """On the first rank, after each step. `losses` are the terms, summed over the ranks."""

    def keep_snapshot(self, folder: Path) -> None:
        """On the first rank, at every multiple of `snapshot_steps`."""

    @abstractmethod
    def publish(self, folder: Path) -> Document:
        """On the first rank, at the end: write what the run leaves, and give facts for its manifest."""
