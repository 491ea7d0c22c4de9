"""Masked-language modelling by a method, as a module that the trainer can run."""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from plmflow.core.documents import Document
from plmflow.corpus.masking import MaskedBatch
from plmflow.models.checkpoint import build_model, load_checkpoint, save_checkpoint
from plmflow.models.encoder import Encoder
from plmflow.models.tensors import Tensors
from plmflow.training.batches import batch_size_of, batches_from
from plmflow.training.device import speed_of
from plmflow.training.engine import State
from plmflow.training.hooks import Hooks
from plmflow.training.metrics import Row
from plmflow.training.mlm_step import MlmStep, flops_of
from plmflow.training.ranks import Rank
from plmflow.training.run import CHECKPOINT, STATE, Run
from plmflow.training.trainer import TrainingModule

# This gives extra metrics of the model as it is now. Every rank calls it.
Monitor = Callable[[Encoder], Row]


class Pretraining(TrainingModule[list[MaskedBatch]]):
    def __init__(self, run: Run, device: torch.device, rank: Rank, monitor: Monitor | None) -> None:
        self._run = run
        self._monitor = monitor
        self._model = build_model(run.phase.model)
        if not run.parent and not (run.folder / STATE).exists():
            if run.initial:
                self._model.load_state_dict(load_checkpoint(run.initial).state_dict())
            else:
                self._model.initialise(run.phase.seed)
        self._mlm_step = MlmStep(self._model, run.settings, device, rank)
        self.engine = self._mlm_step.engine
        self._hooks = Hooks(run.objective, self._model, self.engine, run.phase.seed)
        self._losses = [self._hooks.loss_of(term.index) for term in run.terms]
        self._device, self._rank = device, rank

    def restore(self, state: State) -> None:
        super().restore(state)
        self._hooks.restore(state.method)

    @property
    def micro_batch_tokens(self) -> int:
        return self._mlm_step.micro_batcher.tokens

    @property
    def kernels(self) -> str:
        return str(self._model.kernels)

    def describe(self) -> str:
        return f"{self.kernels}, micro-batches of {self.micro_batch_tokens:,} tokens"

    def begin(self, step: int) -> None:
        if self._run.phase.kind == "stable":
            self._hooks.start_task(step)

    def data_from(self, step: int) -> Iterator[list[MaskedBatch]]:
        return batches_from(self._run, step)

    def accumulate(self, data: list[MaskedBatch]) -> Tensor:
        return self._mlm_step.accumulate(data, [term.weight for term in self._run.terms], self._losses)

    def after_step(self, steps_done: int) -> None:
        self._hooks.after_step(steps_done)

    def measure(self, steps_done: int) -> Row:
        return (
            self._monitor(self._model) if self._monitor and steps_done % self._run.settings.validate_steps == 0 else {}
        )

    def own_state(self) -> Tensors:
        return self._hooks.saved()

    def metrics(self, steps_done: int, data: list[MaskedBatch], losses: list[float], seconds: float) -> Row:
        row: Row = {}
        for number, (term, loss) in enumerate(zip(self._run.terms, losses, strict=True), start=1):
            key = f"loss/{term.name}"
            row[f"{key}.{number}" if key in row else key] = loss / term.weight
        tokens = sum(len(batch.tokens) for batch in data)
        flops = flops_of(self._model, [batch.offsets for batch in data])
        return row | speed_of(tokens, flops, seconds, self._device, self._rank.world_size)

    def keep_snapshot(self, folder: Path) -> None:
        save_checkpoint(self._model, folder)

    def publish(self, folder: Path) -> Document:
        if self._run.phase.kind == "decay":
            save_checkpoint(self._model, folder / CHECKPOINT)
        return {"batch_size": batch_size_of(self._run)}
