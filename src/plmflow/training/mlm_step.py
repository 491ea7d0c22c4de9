"""One masked-language-model step, cut into micro-batches that fit the device's memory and shared out over ranks."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from plmflow.core.arrow import Indices
from plmflow.core.errors import PlmflowError
from plmflow.corpus.masking import MaskedBatch
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed, to_device
from plmflow.training.config import TrainingConfig
from plmflow.training.device import is_out_of_memory
from plmflow.training.engine import Engine
from plmflow.training.fast_path import choose_kernels
from plmflow.training.ranks import Rank

log = logging.getLogger(__name__)

_ON_A_CPU = 32_768
# This is the largest size that has been measured. By then the card no longer waits for the host.
_MOST_ON_A_GPU = 65_536
_LEAST_ON_A_GPU = 1024
# The rest is for CUDA, NCCL and the allocator's gaps.
_USABLE_SHARE = 0.85
# Each parameter has five fp32 values: the weight, two moments, the summed gradient and one micro-batch's.
BYTES_A_PARAMETER = 20


@dataclass(frozen=True)
class Footprint:
    """An estimate of the memory that training holds on a GPU, in bytes."""

    fixed: float
    per_token: float

    @classmethod
    def of_pretraining(
        cls, model: ModelConfig, parameters: int, settings: TrainingConfig, kernels: Kernels
    ) -> "Footprint":
        """Estimate it from a measurement: a compiled block in bf16 keeps 39 bytes for each unit of width."""
        feed = 2 * ARCHITECTURES[model.architecture].feed_matrices * model.intermediate_size
        block = (24 * model.width + feed) * (1 if kernels.is_compiled and kernels.in_bf16 else 2)
        kept = 4 * model.width * model.layers + 2 * block if settings.activation_checkpointing else model.layers * block
        return cls(BYTES_A_PARAMETER * parameters, kept)

    def tokens_in(self, memory: float) -> int:
        fitting = int((_USABLE_SHARE * memory - self.fixed) / self.per_token) // _LEAST_ON_A_GPU * _LEAST_ON_A_GPU
        return max(_LEAST_ON_A_GPU, min(_MOST_ON_A_GPU, fitting))


@dataclass(frozen=True)
class SummedLoss:
    """A loss that is a sum over a batch's proteins."""

    offsets: Indices
    """The index at which each protein's tokens begin, and that at which the last one's end."""
    between: Callable[[int, int], Tensor]
    """Computes the share of the loss that the proteins from one index up to another have."""


def multiple_for(tokens: int) -> int:
    """Return the multiple that compiled blocks' micro-batches are padded to. It wastes about 2% for few sizes."""
    return 1 << max(9, round(math.log2(tokens / 32)))


class MicroBatcher:
    def __init__(
        self, engine: Engine, settings: TrainingConfig, footprint: Footprint, device: torch.device, rank: Rank
    ) -> None:
        self._engine, self._device, self._rank = engine, device, rank
        fitting = _ON_A_CPU
        if device.type == "cuda":
            fitting = footprint.tokens_in(torch.cuda.get_device_properties(device).total_memory)
        self.tokens = int(rank.least(settings.micro_batch_tokens or fitting, device))
        """About how many tokens a micro-batch has. It is the same on every rank."""
        self._overflowed_at = math.inf

    def accumulate(self, losses: Sequence[SummedLoss]) -> Tensor:
        """Take the gradient of the losses' sum, and return this rank's share of each loss."""
        mine = [(index, span) for index, loss in enumerate(losses) for span in self._own_spans(loss.offsets)]
        shares = torch.zeros(len(losses), device=self._device)
        for number, (index, (first, last)) in enumerate(mine, start=1):
            if first < last:
                shares[index] += self._add(losses[index], first, last)
            self._engine.end_micro_batch(is_last=number == len(mine))
        self._halve_if_any_rank_overflowed()
        return shares

    def _own_spans(self, offsets: Indices) -> list[tuple[int, int]]:
        """Return this rank's spans of proteins. All ranks get as many, of about equal tokens, and some may be empty."""
        ranks, total = self._rank.world_size, int(offsets[-1])
        pieces = ranks * -(-total // (self.tokens * ranks))
        cuts = np.searchsorted(offsets, np.arange(pieces + 1) * total // pieces).tolist()
        return list(pairwise(cuts))[self._rank.number :: ranks]

    def _add(self, loss: SummedLoss, first: int, last: int) -> Tensor:
        """Add a span's gradient, in halves if it does not fit. The other ranks learn of that at the step's end."""
        start, stop = int(loss.offsets[first]), int(loss.offsets[last])
        is_one_protein = last - first == 1
        if is_one_protein or stop - start < 0.75 * self._overflowed_at:
            try:
                return self._gradient_of(loss, first, last)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if is_one_protein:
                    raise PlmflowError(
                        f"rank {self._rank.number}",
                        f"memory ran out on a single protein of {stop - start:,} tokens",
                        "Set activation_checkpointing, raise zero_stage, or use a larger GPU. The last save is kept.",
                    ) from None
            # Only now has the exception let go of the activations.
            torch.cuda.empty_cache()
            self._overflowed_at = stop - start
        middle = int(np.searchsorted(loss.offsets, (start + stop) // 2).clip(first + 1, last - 1))
        return self._add(loss, first, middle) + self._add(loss, middle, last)

    def _gradient_of(self, loss: SummedLoss, first: int, last: int) -> Tensor:
        share = loss.between(first, last)
        self._engine.add_gradient(share)
        return share.detach()

    def _halve_if_any_rank_overflowed(self) -> None:
        overflowed_at, self._overflowed_at = self._rank.least(self._overflowed_at, self._device), math.inf
        if overflowed_at < math.inf:
            self.tokens = max(1, min(self.tokens, int(overflowed_at)) // 2)
            if self._rank.is_first:
                log.warning("memory ran out, so micro-batches have %s tokens from here on", f"{self.tokens:,}")


@dataclass(frozen=True)
class Predictions:
    packed: Packed
    selected: Tensor
    logits: Tensor
    targets: Tensor
    noise: NDArray[np.float64]


# Each loss is summed over a micro-batch's selected tokens.
Loss = Callable[[Predictions], Tensor]


class MlmStep:
    def __init__(self, model: Encoder, settings: TrainingConfig, device: torch.device, rank: Rank) -> None:
        self._model, self._device = model, device
        matrices = [weight for block in model.blocks for weight in block.parameters() if weight.ndim == 2]
        self.engine = Engine(model, settings, device, rank, matrices if settings.optimizer == "muon" else ())
        model.kernels = choose_kernels(model, device, settings.compile, rank)
        model.recomputes_activations = settings.activation_checkpointing
        footprint = Footprint.of_pretraining(model.config, parameters_in(model), settings, model.kernels)
        self.micro_batcher = MicroBatcher(self.engine, settings, footprint, device, rank)

    def accumulate(
        self, batches: Sequence[MaskedBatch], weights: Sequence[float], own_losses: Sequence[Loss | None] = ()
    ) -> Tensor:
        """Take the gradient of the weighted terms, and return this rank's share of each term's weighted loss."""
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
        if model.config.hidden_dropout:
            packed = packed.with_dropout(batch.keys, batch.offsets)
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
