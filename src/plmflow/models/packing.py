"""Proteins laid end to end with no padding, and attention that stays within each."""

from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from plmflow.core.rng import random_words

# Filler proteins are short enough that attention within them costs next to nothing.
_FILLER_LENGTH = 64


@dataclass(frozen=True)
class Packed:
    tokens: Tensor
    positions: Tensor
    """Each token's place in its own protein."""
    offsets: Tensor
    runs: list[tuple[int, int]]
    """The proteins' lengths in order, as pairs of a count and the length that so many neighbours share."""
    length_limit: int
    """A length that no protein exceeds."""
    dropout_keys: Tensor | None = None
    """A random number for each token, in a training batch that has dropout."""

    @classmethod
    def of(cls, tokens: NDArray[np.int64], offsets: NDArray[np.int64], device: torch.device) -> "Packed":
        lengths = np.diff(offsets)
        positions = np.arange(len(tokens)) - np.repeat(offsets[:-1], lengths)
        runs = [(len(list(run)), length) for length, run in groupby(lengths.tolist())]
        on_device = [to_device(array, device) for array in (tokens, positions, offsets.astype(np.int32))]
        return cls(on_device[0], on_device[1], on_device[2], runs, int(lengths.max(initial=0)))

    @classmethod
    def filled(
        cls, tokens: NDArray[np.int64], offsets: NDArray[np.int64], device: torch.device, multiple: int, context: int
    ) -> "Packed":
        """Pad the batch for compiled blocks, which treat the token count and the length limit as constants.

        Filler proteins, which no loss reads, bring the count up to a `multiple`. The limit is a multiple of `context`.
        """
        spare, step = -len(tokens) % multiple, min(_FILLER_LENGTH, context)
        ends = len(tokens) + np.arange(step, spare + step, step).clip(max=spare)
        packed = cls.of(np.pad(tokens, (0, spare)), np.concatenate([offsets, ends]), device)
        return replace(packed, length_limit=-(-packed.length_limit // context) * context)

    def with_dropout(self, keys: NDArray[np.uint64], offsets: NDArray[np.int64]) -> "Packed":
        """Give each token a key of 47 bits, from its protein's key and its place. Any filler gets zeros."""
        lengths = np.diff(offsets)
        words = random_words(np.repeat(keys, lengths), np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths))
        padded = np.pad((words >> np.uint64(17)).astype(np.int64), (0, len(self.tokens) - len(words)))
        return replace(self, dropout_keys=to_device(padded, self.tokens.device))

    def attend_plainly(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend within each protein, on (tokens, heads, head width). Neighbours of equal length share a call."""
        sizes = [count * length for count, length in self.runs]
        outputs = []
        for run, *parts in zip(self.runs, queries.split(sizes), keys.split(sizes), values.split(sizes), strict=True):
            query, key, value = (part.unflatten(0, run).transpose(1, 2) for part in parts)
            outputs.append(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs)

    def attend_in_one_kernel(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend within each protein by FlashAttention, which needs a GPU and half precision."""
        # It takes as long to import as torch itself.
        from torch.nn.attention.varlen import varlen_attn

        attended = varlen_attn(queries, keys, values, self.offsets, self.offsets, self.length_limit, self.length_limit)
        assert isinstance(attended, Tensor)
        return attended


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    # From pinned memory, the copy does not wait for the GPU's earlier work.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
