"""PSALM's first phase of training, in which the encoder is frozen and only the head learns."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from plmflow.core.arrow import Indices, offsets_of
from plmflow.core.documents import Document
from plmflow.core.rng import key_of, permutation
from plmflow.leakage.domains.head import Head, choose_loss, embed, save_head
from plmflow.leakage.domains.head_run import HeadRun
from plmflow.leakage.domains.pfam import Pfam
from plmflow.leakage.domains.transitions import IGNORED, Transitions
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.packing import to_device
from plmflow.training.device import speed_of
from plmflow.training.engine import Engine
from plmflow.training.fast_path import choose_kernels
from plmflow.training.metrics import Row
from plmflow.training.mlm_step import (
    BYTES_A_PARAMETER,
    Footprint,
    MicroBatcher,
    SummedLoss,
    flops_of,
    multiple_for,
    parameters_in,
)
from plmflow.training.ranks import Rank
from plmflow.training.trainer import TrainingModule

# With several epochs, each rank keeps this much of its embeddings, so that a small set is embedded once.
_KEPT_BYTES = 1 << 30


class Batch(NamedTuple):
    number: int
    examples: pa.Table


class HeadTraining(TrainingModule[Batch]):
    def __init__(self, run: HeadRun, device: torch.device, rank: Rank) -> None:
        self._run = run
        self._device = device
        self._rank = rank
        settings = run.settings
        self._families = Pfam.open(run.pfam).families
        self._encoder = load_checkpoint(run.encoder).to(device)
        self._head = Head.on(self._encoder, len(self._families))
        self._head.initialise(run.seed)
        self.engine = Engine(self._head, settings, device, rank)
        self._kernels = choose_kernels(self._encoder, device, settings.compile, rank)
        self._head.loss = choose_loss(self._head.fc3, self._kernels.in_bf16, self._kernels.is_compiled, rank)
        # Memory goes to the parameters, to one piece's logits and their slopes, and to each token's activations.
        fixed = (BYTES_A_PARAMETER + 8) * parameters_in(self._head) + 4 * parameters_in(self._encoder)
        footprint = Footprint(fixed + 16 * self._head.loss.logits_at_once, 96 * self._encoder.config.width)
        self._micro_batcher = MicroBatcher(self.engine, settings, footprint, device, rank)
        self._kept: dict[tuple[int, int, int], Tensor] = {}
        self._embedded_anew = False
        self._room = _KEPT_BYTES if run.config.epochs > 1 else 0

    def describe(self) -> str:
        return f"{self._kernels}, micro-batches of {self._micro_batcher.tokens:,} tokens"

    def data_from(self, step: int) -> Iterator[Batch]:
        examples = self._run.examples
        for epoch in range(step // len(examples), self._run.config.epochs):
            order = permutation(key_of("head", self._run.seed, epoch), len(examples))
            for number in order[max(0, step - epoch * len(examples)) :].tolist():
                yield Batch(number, examples.batch(number))

    def accumulate(self, data: Batch) -> Tensor:
        # The mean is over the whole batch's labelled residues, however it is cut.
        scale = 1 / np.count_nonzero(_classes_of(data.examples) != IGNORED)
        self._embedded_anew = False
        return self._micro_batcher.accumulate([SummedLoss(_offsets_of(data), partial(self._loss, data, scale))])

    def _loss(self, data: Batch, scale: float, first: int, last: int) -> Tensor:
        examples, name = data.examples[first:last], (data.number, first, last)
        classes = _classes_of(examples)
        labelled = np.flatnonzero(classes != IGNORED)
        if (embeddings := self._kept.get(name)) is None:
            self._embedded_anew = True
            sequences = examples["sequence"].combine_chunks()
            has_start, has_end = (examples[flag].to_numpy() for flag in ("has_start", "has_end"))
            multiple = multiple_for(len(classes)) if self._kernels.is_compiled else 1
            every = embed(self._encoder, sequences, has_start, has_end, self._kernels, multiple)
            embeddings = every[to_device(labelled, self._device)]
            if embeddings.nbytes <= self._room:
                self._kept[name], self._room = embeddings, self._room - embeddings.nbytes
        loss: Tensor = self._head(embeddings, to_device(classes[labelled], self._device))
        return loss * scale

    def metrics(self, steps_done: int, data: Batch, losses: list[float], seconds: float) -> Row:
        classes = _classes_of(data.examples)
        flops = 6.0 * parameters_in(self._head) * np.count_nonzero(classes != IGNORED)
        if self._embedded_anew:
            # The encoder has only a forward pass, which is a third of the usual count.
            flops += flops_of(self._encoder, [_offsets_of(data)]) / 3
        return speed_of(len(classes), float(flops), seconds, self._device, self._rank.world_size)

    def publish(self, folder: Path) -> Document:
        save_head(folder, self._head, self._run.encoder, self._families, Transitions.load(self._run.examples.folder))
        return {"steps": self._run.steps.stop}


def _offsets_of(data: Batch) -> Indices:
    return offsets_of(pc.binary_length(data.examples["sequence"]).to_numpy())


def _classes_of(examples: pa.Table) -> Indices:
    return np.asarray(pc.list_flatten(examples["classes"]).to_numpy(), np.int64)
