"""One masked-language-model step, shared out over micro-batches and ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from plmflow.core.config import TrainingConfig
from plmflow.corpus.masking import MaskedBatch
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed, to_device
from plmflow.training.engine import Engine
from plmflow.training.fast_path import choose_kernels
from plmflow.training.ranks import Rank
from plmflow.training.state import State

# For a rank with no protein of its own, which must still take part in every backward pass.
_NOTHING = MaskedBatch(np.zeros(2, np.int64), np.array([0, 2]), np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True)
class Predictions:
    packed: Packed
    selected: Tensor
    logits: Tensor
    targets: Tensor
    noise: NDArray[np.float64]


# Summed over a micro-batch's selected tokens.
Loss = Callable[[Predictions], Tensor]


class Learner:
    def __init__(self, model: Encoder, settings: TrainingConfig, device: torch.device, rank: Rank) -> None:
        self._settings, self._device, self._rank = settings, device, rank
        model.kernels = choose_kernels(model, device, settings.compile)
        model.recomputes_activations = settings.activation_checkpointing
        self.engine = Engine(model, settings, device, rank)

    def restore(self, state: State) -> None:
        self.engine.restore(state, partial(self._loss, _NOTHING, 0.0, None))

    def accumulate(
        self, batches: Sequence[MaskedBatch], weights: Sequence[float], own_losses: Sequence[Loss | None] = ()
    ) -> Tensor:
        """Take the gradient of the weighted terms. Gives this rank's share of each term's weighted loss."""
        losses, counts = [], []
        for batch, weight, own in zip(batches, weights, own_losses or [None] * len(batches), strict=True):
            # The mean is over the whole batch's selected tokens, however it is cut.
            scale = weight / max(1, len(batch.targets))
            counts.append(-(-len(batch.tokens) // (self._settings.micro_batch_tokens * self._rank.count)))
            mine = batch.split(counts[-1] * self._rank.count)[self._rank.number :: self._rank.count]
            losses += [partial(self._loss, piece if len(piece.tokens) else _NOTHING, scale, own) for piece in mine]
        return torch.stack([shares.sum() for shares in self.engine.accumulate(losses).split(counts)])

    def _loss(self, batch: MaskedBatch, scale: float, own: Loss | None, module: nn.Module) -> Tensor:
        packed = Packed.of(batch.tokens, batch.offsets, self._device)
        selected = to_device(batch.selected, self._device)
        targets = to_device(batch.targets, self._device)
        logits = module(packed, selected)
        if own and len(targets):
            return own(Predictions(packed, selected, logits, targets, batch.noise)) * scale
        return cross_entropy(logits, targets, reduction="sum") * scale


def flops_of(model: Encoder, batches: Sequence[MaskedBatch]) -> float:
    """Of a forward and a backward pass, by the usual count: 6 for each parameter and token, plus attention."""
    parameters = sum(parameter.numel() for parameter in model.parameters())
    config = model.config
    lengths = np.concatenate([np.diff(batch.offsets) for batch in batches]).astype(np.float64)
    return float(6 * parameters * lengths.sum() + 12 * config.layers * config.width * (lengths**2).sum())
