"""Cutting a step into micro-batches that fit the device's memory, and sharing them out over the ranks."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from plmflow.core.arrow import Indices
from plmflow.core.errors import PlmflowError
from plmflow.models.config import ModelConfig
from plmflow.models.kernels import Kernels
from plmflow.training.config import TrainingConfig
from plmflow.training.device import is_out_of_memory
from plmflow.training.engine import Engine
from plmflow.training.ranks import Rank

log = logging.getLogger(__name__)

_ON_A_CPU = 32_768
# The largest that has been measured. By then the card no longer waits for the host.
_MOST_ON_A_GPU = 65_536
_LEAST_ON_A_GPU = 1024
# The rest is for CUDA, NCCL and the allocator's gaps.
_USABLE_SHARE = 0.85
# In fp32: the weights, two moments, the summed gradient and one micro-batch's.
BYTES_A_PARAMETER = 20


@dataclass(frozen=True)
class Footprint:
    """What training holds on a GPU, in bytes."""

    fixed: float
    per_token: float

    @classmethod
    def of_pretraining(
        cls, model: ModelConfig, parameters: int, settings: TrainingConfig, kernels: Kernels
    ) -> "Footprint":
        """A compiled block in bf16 was measured to keep 39 bytes for each unit of width, in both architectures."""
        block = (24 * model.width + 4 * model.intermediate_size) * (1 if kernels.is_compiled and kernels.in_bf16 else 2)
        kept = 4 * model.width * model.layers + 2 * block if settings.activation_checkpointing else model.layers * block
        return cls(BYTES_A_PARAMETER * parameters, kept)

    def tokens_in(self, memory: float) -> int:
        fitting = int((_USABLE_SHARE * memory - self.fixed) / self.per_token) // _LEAST_ON_A_GPU * _LEAST_ON_A_GPU
        return max(_LEAST_ON_A_GPU, min(_MOST_ON_A_GPU, fitting))


@dataclass(frozen=True)
class SummedLoss:
    """A loss that is a sum over a batch's proteins."""

    offsets: Indices
    """Where each protein's tokens begin, and where the last one's end."""
    between: Callable[[int, int], Tensor]
    """The share of the proteins from the first index up to the second."""


def multiple_for(tokens: int) -> int:
    """Compiled blocks get a micro-batch filled up to a multiple of this. That wastes about 2%, and leaves few sizes."""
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
        """About how many a micro-batch has. It is the same on every rank."""
        self._overflowed_at = math.inf

    def accumulate(self, losses: Sequence[SummedLoss]) -> Tensor:
        """Take the gradient of the losses' sum. Gives this rank's share of each."""
        mine = [(index, span) for index, loss in enumerate(losses) for span in self._own_spans(loss.offsets)]
        shares = torch.zeros(len(losses), device=self._device)
        for number, (index, (first, last)) in enumerate(mine, start=1):
            if first < last:
                shares[index] += self._add(losses[index], first, last)
            self._engine.end_micro_batch(is_last=number == len(mine))
        self._halve_if_any_rank_overflowed()
        return shares

    def _own_spans(self, offsets: Indices) -> list[tuple[int, int]]:
        """Every rank gets as many, of about equal tokens. A span may be empty."""
        ranks, total = self._rank.world_size, int(offsets[-1])
        pieces = ranks * -(-total // (self.tokens * ranks))
        cuts = np.searchsorted(offsets, np.arange(pieces + 1) * total // pieces).tolist()
        return list(pairwise(cuts))[self._rank.number :: ranks]

    def _add(self, loss: SummedLoss, first: int, last: int) -> Tensor:
        """What does not fit is done in halves, of which the other ranks need not know until the step's end."""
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
