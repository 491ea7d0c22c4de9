"""The training loop, which carries a run to its end from wherever the last attempt stopped."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from plmflow import __version__
from plmflow.core.checksums import checksum_file_of, write_checksum
from plmflow.core.documents import Document, write_document
from plmflow.core.messages import Progress
from plmflow.models.tensors import Tensors
from plmflow.training.device import describe
from plmflow.training.engine import Engine, State
from plmflow.training.metrics import Metrics, Row, spent_in
from plmflow.training.ranks import Rank
from plmflow.training.run import MANIFEST, METRICS, PREVIOUS_STATE, STATE, Trainable
from plmflow.training.stopping import Diverged, OutOfTime, StopRequests, Terminated
from plmflow.training.trackers import tracking

log = logging.getLogger(__name__)

StepData = TypeVar("StepData")


class TrainingModule(ABC, Generic[StepData]):
    """A model with its data and its loss. Each rank makes one, with the weights that a new run starts from."""

    engine: Engine

    def restore(self, state: State) -> None:
        """Restore the module from this run's last save, or from its parent's end."""
        self.engine.restore(state)

    @abstractmethod
    def describe(self) -> str:
        """Say how it computes, which is with what kernels and what size of micro-batch."""

    def begin(self, step: int) -> None:
        """Prepare for the run's first step. This is not called on resuming."""

    @abstractmethod
    def data_from(self, step: int) -> Iterator[StepData]:
        """Yield the data of this step and of each later one. It must be a pure function of the step."""

    @abstractmethod
    def accumulate(self, data: StepData) -> Tensor:
        """Take the gradient, and return this rank's share of each term of the loss."""

    def after_step(self, steps_done: int) -> None:
        """Act after the optimiser's step. This is called on every rank."""

    def measure(self, steps_done: int) -> Row:
        """Return metrics that the ranks work out together after each step, outside the step's time."""
        return {}

    def own_state(self) -> Tensors:
        """Return the tensors to save beside the engine's."""
        return {}

    @abstractmethod
    def metrics(self, steps_done: int, data: StepData, losses: list[float], seconds: float) -> Row:
        """Return a step's metrics, on the first rank. `losses` are the terms, summed over the ranks."""

    def keep_snapshot(self, folder: Path) -> None:
        """Write a snapshot. This is called on the first rank, at every multiple of `snapshot_steps`."""

    @abstractmethod
    def publish(self, folder: Path) -> Document:
        """Write what the run leaves, and return facts for its manifest. This is called last, on the first rank."""


class Trainer:
    """The resumable training loop. Its caller holds the run's lock, and only the first rank writes."""

    def __init__(
        self, run: Trainable, training_module: TrainingModule[Any], device: torch.device, rank: Rank, stop: StopRequests
    ) -> None:
        self._run = run
        self._training_module = training_module
        self._settings = run.settings
        self._folder = run.folder
        self._device, self._rank, self._stop = device, rank, stop
        is_resumed = (self._folder / STATE).exists()
        self._step = run.steps.start
        if saved := self._folder if is_resumed else run.parent:
            state = State.load(saved / STATE)
            training_module.restore(state)
            self._step = state.step
        if not is_resumed:
            training_module.begin(self._step)
        self._metrics: Metrics | None = None
        self._saved_at, self._step_seconds, self._save_seconds = time.monotonic(), 0.0, 0.0

    def finish(self, pause_at: int | None = None) -> None:
        """Train to the end, or only to `pause_at`. That step then has a snapshot, unless the run was past it."""
        steps, first = self._run.steps, self._step
        last = pause_at or steps.stop
        log.info("training steps %d to %d on %d x %s", first + 1, last, self._rank.world_size, describe(self._device))
        log.info("computing in %s", self._training_module.describe())
        progress = Progress("training", last - steps.start, first - steps.start)
        with ExitStack() as stack:
            if self._rank.is_first:
                checksum_file_of(self._folder / METRICS).unlink(missing_ok=True)
                trackers = [
                    stack.enter_context(tracking(name, self._folder, first)) for name in self._settings.trackers
                ]
                self._metrics = stack.enter_context(closing(Metrics(self._folder, first, trackers)))
            self._step_ended = time.monotonic()
            for _, data in zip(range(first, last), self._training_module.data_from(first), strict=False):
                loss, is_save_due, is_terminated, is_out_of_time = self._take_step(data)
                progress.update(self._step - steps.start, f"step {self._step}, loss {loss:.3f}")
                is_last, stops = self._step == last, is_terminated or is_out_of_time
                has_snapshot = self._step % self._settings.snapshot_steps == 0 or self._step == pause_at
                self._save(has_snapshot, with_state=is_last or is_save_due or stops)
                if stops and not is_last:
                    log.info("saving took %.1f s", self._save_seconds)
                    raise (Terminated if is_terminated else OutOfTime).at(self._folder, self._step)
                self._step_ended = time.monotonic()
            # A job that was killed right after its last save has taken no step.
            if self._rank.is_first and self._step == pause_at:
                self._training_module.keep_snapshot(self._run.snapshot(self._step))
            if self._rank.is_first and self._step == steps.stop:
                self._publish()
            self._wait_for_the_first_rank()

    def _take_step(self, data: object) -> tuple[float, bool, bool, bool]:
        data_seconds = time.monotonic() - self._step_ended
        shares = self._training_module.accumulate(data)
        # Signals and clocks differ between ranks, so they vote, and all stop at the same step.
        is_save_due = time.monotonic() - self._saved_at >= 60 * self._settings.save_minutes
        is_out_of_time = self._stop.is_out_of_time(self._step_seconds + self._save_seconds)
        votes = [is_save_due, self._stop.is_terminated, is_out_of_time]
        *losses, saves, terminates, times_out = self._rank.sum(torch.cat([shares, shares.new_tensor(votes)])).tolist()
        if not math.isfinite(sum(losses)):
            raise Diverged.at(self._folder, "the loss is", self._step + 1)
        learning_rate = self._run.learning_rate(self._step)
        gradient_norm = self._training_module.engine.step(learning_rate)
        if not 0 <= gradient_norm < math.inf:
            raise Diverged.at(self._folder, "the gradient is", self._step + 1)
        self._step += 1
        self._training_module.after_step(self._step)
        self._step_seconds = time.monotonic() - self._step_ended
        measured = self._training_module.measure(self._step)
        if self._metrics:
            row = {"loss": sum(losses), "learning_rate": learning_rate, "gradient_norm": gradient_norm}
            own = self._training_module.metrics(self._step, data, losses, self._step_seconds)
            self._metrics.write(self._step, {**row, **own, **measured, "data_seconds": round(data_seconds, 4)})
        return sum(losses), saves > 0, terminates > 0, times_out > 0

    def _save(self, with_snapshot: bool, with_state: bool) -> None:
        started = time.monotonic()
        # The snapshot comes first, since a run that resumes from the state would not come back for it.
        if with_snapshot and self._rank.is_first:
            self._training_module.keep_snapshot(self._run.snapshot(self._step))
        if with_state:
            state = self._training_module.engine.state(self._step)
            if self._metrics:
                self._metrics.sync()
                replace(state, method=self._training_module.own_state()).save(self._folder / STATE)
            self._wait_for_the_first_rank()
            self._saved_at = time.monotonic()
            self._save_seconds = self._saved_at - started
        if self._metrics and (with_snapshot or with_state):
            self._metrics.record_save(self._step, time.monotonic() - started)

    def _wait_for_the_first_rank(self) -> None:
        """Wait, since a rank that exits has the others killed, and the first may still be writing."""
        self._rank.sum(torch.zeros(1, device=self._device)).item()

    def _publish(self) -> None:
        tools = {name: version(name) for name in ("torch", "deepspeed")} | {"plmflow": __version__}
        facts = {
            "device": describe(self._device),
            "tools": tools,
            "spent": spent_in(self._folder, len(self._run.steps)),
        }
        write_checksum(self._folder / METRICS)
        write_document(
            self._folder / MANIFEST,
            "run",
            self._run.description() | self._training_module.publish(self._folder) | facts,
        )
        (self._folder / PREVIOUS_STATE).unlink(missing_ok=True)
        if not self._run.keeps_state:
            (self._folder / STATE).unlink(missing_ok=True)
