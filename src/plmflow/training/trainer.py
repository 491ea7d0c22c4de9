"""Carrying a run to its end, from wherever the last attempt stopped."""

import logging
import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from threading import Event

import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import locked, remove_drafts, replacing
from plmflow.core.documents import write_document
from plmflow.core.errors import PlmflowError
from plmflow.core.messages import Progress
from plmflow.corpus.masking import MaskedBatch, crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.models.amplify import Amplify
from plmflow.models.checkpoint import save_checkpoint
from plmflow.models.packing import Packed
from plmflow.training.device import claim_device, describe, precision_of
from plmflow.training.engine import Engine, PartialLoss
from plmflow.training.run import CHECKPOINT, CURVE, MANIFEST, SNAPSHOTS, STATE, Run
from plmflow.training.state import State, diverged

log = logging.getLogger(__name__)


def train(run: Run, allocation: Allocation) -> None:
    device = claim_device(allocation)
    with locked(run.folder):
        if not run.is_finished:
            remove_drafts(run.folder)
            _Trainer(run, device).finish()


class _Trainer:
    def __init__(self, run: Run, device: torch.device) -> None:
        self._run, self._phase, self._settings, self._folder = run, run.phase, run.phase.training, run.folder
        self._device = device
        self._streams = [CorpusStream(term.corpus, run.phase.seed) for term in run.terms]
        self._model = Amplify(run.phase.model)
        self._model.initialise(run.phase.seed)
        is_resumed = (self._folder / STATE).exists()
        start = self._folder if is_resumed else run.parent
        state = State.load(start / STATE) if start else None
        self._step = state.step if state else 0
        self._engine = Engine(self._model, self._settings, device, state)
        curve = pq.read_table(self._folder / CURVE).to_pylist() if is_resumed else []
        self._curve = [row for row in curve if row["step"] <= self._step]

    def finish(self) -> None:
        steps = self._phase.steps
        log.info("training steps %d to %d on %s", self._step + 1, steps.stop, describe(self._device))
        progress = Progress(self._phase.kind, len(steps), self._step - steps.start)
        saved_at = time.monotonic()
        with _catching_stop_signals() as stop_requested:
            while self._step < steps.stop:
                loss = self._take_step()
                progress.update(self._step - steps.start, f"step {self._step}, loss {loss:.3f}")
                if self._step % self._settings.snapshot_steps == 0:
                    save_checkpoint(self._model, self._folder / SNAPSHOTS / str(self._step))
                is_stopping = stop_requested.is_set() and self._step < steps.stop
                if is_stopping or time.monotonic() - saved_at >= 60 * self._settings.save_minutes:
                    self._save()
                    saved_at = time.monotonic()
                if is_stopping:
                    raise PlmflowError(
                        self._folder,
                        f"stopped by a signal after step {self._step}",
                        "Run the same command to go on.",
                    )
            self._publish()

    def _take_step(self) -> float:
        size, losses = self._settings.batch_size, list[PartialLoss]()
        for term, stream in zip(self._run.terms, self._streams, strict=True):
            sequences, keys = stream.draw(self._step * size, size)
            batch = crop_and_mask(
                sequences,
                keys,
                self._model.alphabet,
                self._phase.model.max_length,
                self._settings.mask_fraction,
            )
            # The mean is over the whole batch's selected tokens, however it is cut.
            scale = term.weight / max(1, len(batch.targets))
            pieces = batch.split(-(-len(batch.tokens) // self._settings.micro_batch_tokens))
            losses += [partial(self._loss, piece, scale) for piece in pieces if len(piece.tokens)]
        loss = self._engine.accumulate(losses).sum().item()
        if not math.isfinite(loss):
            raise diverged(self._folder, "the loss is", self._step + 1)
        learning_rate = self._phase.learning_rate(self._step)
        self._engine.step(learning_rate)
        self._step += 1
        self._curve.append({"step": self._step, "loss": loss, "learning_rate": learning_rate})
        return loss

    def _loss(self, batch: MaskedBatch, scale: float, module: nn.Module) -> Tensor:
        selected, targets = (torch.from_numpy(array).to(self._device) for array in (batch.selected, batch.targets))
        with precision_of(self._device):
            logits = module(Packed.of(batch.tokens, batch.offsets, self._device), selected)
        return cross_entropy(logits.float(), targets, reduction="sum") * scale

    def _save(self) -> None:
        # The curve goes first: after a kill between the two it is too long, which a resume mends.
        with replacing(self._folder / CURVE) as draft:
            pq.write_table(pa.Table.from_pylist(self._curve), draft)
        self._engine.state(self._step).save(self._folder / STATE)

    def _publish(self) -> None:
        self._save()
        if self._phase.kind == "decay":
            save_checkpoint(self._model, self._folder / CHECKPOINT)
        tools = {name: version(name) for name in ("plmflow", "torch", "deepspeed")}
        manifest = {**self._run.description(), "device": describe(self._device), "tools": tools}
        write_document(self._folder / MANIFEST, "run", manifest)
        if self._phase.kind == "decay":
            (self._folder / STATE).unlink()


@contextmanager
def _catching_stop_signals() -> Iterator[Event]:
    requested = Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, previous)
