"""One masked-language-model step, shared out over micro-batches and ranks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from plmflow.corpus.masking import MaskedBatch
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed, to_device
from plmflow.training.config import TrainingConfig
from plmflow.training.engine import Engine
from plmflow.training.fast_path import choose_kernels
from plmflow.training.micro_batches import Footprint, MicroBatcher, SummedLoss, multiple_for
from plmflow.training.ranks import Rank


@dataclass(frozen=True)
class Predictions:
    packed: Packed
    selected: Tensor
    logits: Tensor
    targets: Tensor
    noise: NDArray[np.float64]


# Summed over a micro-batch's selected tokens.
Loss = Callable[[Predictions], Tensor]


class MlmStep:
    def __init__(self, model: Encoder, settings: TrainingConfig, device: torch.device, rank: Rank) -> None:
        self._model, self._device = model, device
        self.engine = Engine(model, settings, device, rank)
        model.kernels = choose_kernels(model, device, settings.compile, rank)
        model.recomputes_activations = settings.activation_checkpointing
        footprint = Footprint.of_pretraining(model.config, parameters_in(model), settings, model.kernels)
        self.micro_batcher = MicroBatcher(self.engine, settings, footprint, device, rank)

    def accumulate(
        self, batches: Sequence[MaskedBatch], weights: Sequence[float], own_losses: Sequence[Loss | None] = ()
    ) -> Tensor:
        """Take the gradient of the weighted terms. Gives this rank's share of each term's weighted loss."""
        terms = zip(batches, weights, own_losses or [None] * len(batches), strict=True)
        # The mean is over the whole batch's selected tokens, however it is cut.
        return self.micro_batcher.accumulate(
            [
                SummedLoss(batch.offsets, partial(self._loss, batch, weight / max(1, len(batch.targets)), own))
                for batch, weight, own in terms
            ]
        )

    def _loss(self, whole: MaskedBatch, scale: float, own: Loss | None, first: int, last: int) -> Tensor:
        model, batch = self._model, whole.between(first, last)
        multiple = multiple_for(len(batch.tokens)) if model.kernels.is_compiled else 1
        packed = Packed.filled(batch.tokens, batch.offsets, self._device, multiple, model.config.max_length)
        selected = to_device(batch.selected, self._device)
        targets = to_device(batch.targets, self._device)
        logits = model(packed, selected)
        if own and len(targets):
            return own(Predictions(packed, selected, logits, targets, batch.noise)) * scale
        return cross_entropy(logits, targets, reduction="sum") * scale


def parameters_in(module: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def flops_of(model: Encoder, offsets: Sequence[NDArray[np.int64]]) -> float:
    """Count the operations of a forward and a backward pass over these batches."""
    lengths = np.concatenate([np.diff(batch) for batch in offsets]).astype(np.float64)
    return model.config.training_flops(parameters_in(model), float(lengths.sum()), float((lengths**2).sum()))
