"""Muon (Jordan et al., 2024), which steps each matrix along its momentum with all singular values made about equal.

The step is scaled to the usual size of AdamW's (Liu et al., 2025), so that one learning rate serves both.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from plmflow.training.ranks import Rank

_MOMENTUM, _ADAMW_RMS = 0.95, 0.2
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)
# The usual 1e-7 would shorten the first steps of a narrow model's queries and keys, whose gradients are smaller.
_SMALLEST_NORM = 1e-12


class Muon:
    """Unlike torch's class, it multiplies matrices of one shape together, and shares them out over the ranks."""

    def __init__(self, matrices: Sequence[nn.Parameter], weight_decay: float, rank: Rank) -> None:
        self._weight_decay, self._rank = weight_decay, rank
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        self._by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        for matrix in matrices:
            self._by_shape[matrix.shape].append(matrix)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Update the matrices, whose gradients must already be pooled. Every rank must call this."""
        own = slice(self._rank.number, None, self._rank.world_size)
        for shape, matrices in self._by_shape.items():
            directions = torch.stack([self._nesterov(matrix) for matrix in matrices])
            updates = torch.zeros_like(directions)
            updates[own] = orthogonalised(directions[own])
            # Each update is worked out once, so ranks that round differently still keep equal weights.
            for matrix, update in zip(matrices, self._rank.sum(updates), strict=True):
                matrix.mul_(1 - learning_rate * self._weight_decay)
                matrix.sub_(update, alpha=learning_rate * _ADAMW_RMS * max(shape) ** 0.5)

    def _nesterov(self, matrix: nn.Parameter) -> Tensor:
        assert matrix.grad is not None
        return matrix.grad.lerp(self.momenta[matrix].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring the singular values of a stack of matrices near 1, by Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _COEFFICIENTS
    current: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=_SMALLEST_NORM)
    if matrices.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        current = current.bfloat16()
    for _ in range(_ITERATIONS):
        gram = current @ current.mT
        current = torch.baddbmm(current, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), current, beta=a)
    return current.float()
