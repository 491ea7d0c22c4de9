"""Proteins laid end to end with no padding, and attention that stays within each."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


@dataclass(frozen=True)
class Packed:
    tokens: Tensor
    positions: Tensor
    """Each token's place in its own protein."""
    runs: list[tuple[int, int]]
    """The proteins in order, as (how many, of what length)."""

    @classmethod
    def of(cls, tokens: NDArray[np.int64], offsets: NDArray[np.int64], device: torch.device) -> "Packed":
        lengths = np.diff(offsets)
        positions = np.arange(len(tokens)) - np.repeat(offsets[:-1], lengths)
        runs = [(len(list(run)), length) for length, run in groupby(lengths.tolist())]
        return cls(torch.from_numpy(tokens).to(device), torch.from_numpy(positions).to(device), runs)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """All are (tokens, heads, head width). Neighbours of equal length share a call, and none needs a mask."""
        sizes = [count * length for count, length in self.runs]
        outputs = []
        for run, *parts in zip(self.runs, queries.split(sizes), keys.split(sizes), values.split(sizes), strict=True):
            query, key, value = (part.unflatten(0, run).transpose(1, 2) for part in parts)
            outputs.append(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(0, 1))
        return torch.cat(outputs)
