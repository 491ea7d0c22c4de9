"""PSALM's first phase, as a course: the encoder is frozen, and only the head learns."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor, nn

from plmflow.core.chance import key_of, permutation
from plmflow.core.columns import Indices, offsets_of
from plmflow.core.documents import Document
from plmflow.domains.embedding import embed
from plmflow.domains.head import Head, save_head
from plmflow.domains.head_run import HeadRun
from plmflow.domains.pfam import Pfam
from plmflow.domains.states import IGNORED
from plmflow.domains.transitions import Transitions
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.packing import to_device
from plmflow.training.course import Course
from plmflow.training.engine import Engine
from plmflow.training.fast_path import choose_kernels
from plmflow.training.metrics import Row
from plmflow.training.ranks import Rank
from plmflow.training.state import State

# With several epochs, each rank keeps this much of its embeddings, so that a small set is embedded once.
_KEPT_BYTES = 1 << 30


class Batch(NamedTuple):
    number: int
    examples: pa.Table


class HeadCourse(Course[Batch]):
    def __init__(self, run: HeadRun, device: torch.device, rank: Rank) -> None:
        self._run = run
        self._device = device
        self._rank = rank
        settings = run.settings
        self._families = Pfam.open(run.pfam).families
        self._encoder = load_checkpoint(run.encoder).to(device)
        self._kernels = choose_kernels(self._encoder, device, settings.compile)
        self._head = Head.on(self._encoder, len(self._families))
        self._head.initialise(run.seed)
        self._head.in_bf16 = self._kernels.in_bf16
        self.engine = Engine(self._head, settings, device, rank)
        self._kept: dict[tuple[int, int], Tensor] = {}
        self._room = _KEPT_BYTES if run.config.epochs > 1 else 0

    def restore(self, state: State) -> None:
        self.engine.restore(state, self._no_loss)

    def data_from(self, step: int) -> Iterator[Batch]:
        examples = self._run.examples
        for epoch in range(step // len(examples), self._run.config.epochs):
            order = permutation(key_of("head", self._run.seed, epoch), len(examples))
            for number in order[max(0, step - epoch * len(examples)) :].tolist():
                yield Batch(number, examples.batch(number))

    def accumulate(self, data: Batch) -> Tensor:
        offsets = offsets_of(pc.binary_length(data.examples["sequence"]).to_numpy())
        ranks = self._rank.count
        pieces = ranks * -(-int(offsets[-1]) // (self._run.settings.micro_batch_tokens * ranks))
        cuts = np.searchsorted(offsets, np.arange(pieces + 1) * offsets[-1] // pieces).tolist()
        # The mean is over the whole batch's labelled residues, however it is cut.
        scale = 1 / np.count_nonzero(_classes_of(data.examples) != IGNORED)
        losses = [
            # A rank with no example must still take part in every backward pass.
            partial(self._loss, data.examples[first:last], (data.number, first), scale)
            if first < last
            else self._no_loss
            for first, last in list(pairwise(cuts))[self._rank.number :: ranks]
        ]
        return self.engine.accumulate(losses).sum()[None]

    def _loss(self, examples: pa.Table, name: tuple[int, int], scale: float, module: nn.Module) -> Tensor:
        classes = _classes_of(examples)
        labelled = np.flatnonzero(classes != IGNORED)
        if (embeddings := self._kept.get(name)) is None:
            has_start, has_end = (examples[flag].to_numpy() for flag in ("has_start", "has_end"))
            every = embed(self._encoder, examples["sequence"].combine_chunks(), has_start, has_end, self._kernels)
            embeddings = every[to_device(labelled, self._device)]
            if embeddings.nbytes <= self._room:
                self._kept[name], self._room = embeddings, self._room - embeddings.nbytes
        loss: Tensor = module(embeddings, to_device(classes[labelled], self._device))
        return loss * scale

    def _no_loss(self, module: nn.Module) -> Tensor:
        nothing = torch.empty(0, self._encoder.config.width, device=self._device)
        loss: Tensor = module(nothing, torch.empty(0, dtype=torch.int64, device=self._device))
        return loss

    def metrics(self, steps_done: int, data: Batch, losses: list[float], seconds: float) -> Row:
        tokens = len(_classes_of(data.examples))
        return {"tokens": tokens, "tokens_per_second": tokens / seconds}

    def publish(self, folder: Path) -> Document:
        save_head(folder, self._head, self._run.encoder, self._families, Transitions.load(self._run.examples.folder))
        return {"steps": self._run.steps.stop}


def _classes_of(examples: pa.Table) -> Indices:
    return np.asarray(pc.list_flatten(examples["classes"]).to_numpy(), np.int64)
