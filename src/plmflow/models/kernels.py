"""How a transformer block is computed: its attention kernel, its precision, and whether it is compiled."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from plmflow.models.config import ModelConfig
from plmflow.models.packing import Packed

Attend = Callable[[Packed, Tensor, Tensor, Tensor], Tensor]
# These are the cosines and the signed sines of every token's rotary angles.
Rotation = tuple[Tensor, Tensor]

# Each size of micro-batch is compiled once, with and without gradients. torch's own limit is 8.
_MOST_COMPILATIONS = 256
_32_BITS = 2**32 - 1


class Block(nn.Module):
    """The two halves of a block, before and after attention. Each treats every token alone."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, config.hidden_dropout

    @abstractmethod
    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return queries, keys and values, each (tokens, heads, head width), with rotary pairs half a head apart.

        They are three products: the backward pass of a fused one spends a twentieth of a step joining its gradients.
        """

    @abstractmethod
    def mix(self, attended: Tensor) -> Tensor:
        """Return the first residual branch, from the heads' outputs."""

    @abstractmethod
    def feed(self, hidden: Tensor) -> Tensor:
        """Return the second residual branch."""

    def finish(self, hidden: Tensor, attended: Tensor, keys: Tensor | None) -> Tensor:
        """Add both residual branches. They are dropped out if the tokens have `keys`."""
        if keys is None:
            hidden = hidden + self.mix(attended)
            return hidden + self.feed(hidden)
        hidden = hidden + dropped_out(self.mix(attended), keys, self.dropout)
        return hidden + dropped_out(self.feed(hidden), keys + hidden.shape[1], self.dropout)


def dropped_out(vectors: Tensor, keys: Tensor, rate: float) -> Tensor:
    """Zero a share of the numbers, by a hash of each token's key plus each column.

    There is no generator's state to save, and the choice is the same however a batch is cut or recomputed.
    """
    bits = keys[:, None] + torch.arange(vectors.shape[1], device=vectors.device)
    for _ in range(2):
        bits = (((bits >> 16) ^ bits) & _32_BITS) * 0x45D9F3B & _32_BITS
    return vectors * (((bits >> 16) ^ bits) >= round(rate * _32_BITS)) / (1 - rate)


def _attention(block: Block, hidden: Tensor, rotation: Rotation, packed: Packed, attend: Attend) -> Tensor:
    queries, keys, values = block.project(hidden)
    cosines, sines = rotation

    def rotate(heads: Tensor) -> Tensor:
        exact = heads.float()
        return (exact * cosines + exact.roll(exact.shape[-1] // 2, -1) * sines).to(heads.dtype)

    return attend(packed, rotate(queries), rotate(keys), values).flatten(1)


def _whole_block(
    block: Block, hidden: Tensor, rotation: Rotation, packed: Packed, attend: Attend, keys: Tensor | None
) -> Tensor:
    return block.finish(hidden, _attention(block, hidden, rotation, packed, attend), keys)


@dataclass(frozen=True)
class Kernels:
    """A choice of how to compute the model. Every choice gives the same numbers, within rounding."""

    attend: Attend = Packed.attend_plainly
    in_bf16: bool = False
    """Whether matrix products are in bf16. Weights, gradients, norms and the residual stream stay in fp32."""
    attention: Callable[[Block, Tensor, Rotation, Packed, Attend], Tensor] = _attention
    whole_block: Callable[[Block, Tensor, Rotation, Packed, Attend, Tensor | None], Tensor] = _whole_block

    @property
    def is_flash(self) -> bool:
        return self.attend is Packed.attend_in_one_kernel

    @property
    def is_compiled(self) -> bool:
        return self.whole_block is not _whole_block

    def compiled(self) -> "Kernels":
        """Compile a graph for each block and token count, which costs the host far less than shapes that may vary."""
        settings = torch._dynamo.config
        settings.recompile_limit = max(settings.recompile_limit, _MOST_COMPILATIONS)
        return replace(
            self,
            # Plain attention loops over the proteins' lengths, so it stays out of the graph.
            attend=self.attend if self.is_flash else torch.compiler.disable(self.attend),
            attention=torch.compile(_attention, dynamic=False, fullgraph=self.is_flash),
            whole_block=torch.compile(_whole_block, dynamic=False, fullgraph=self.is_flash),
        )

    def __str__(self) -> str:
        words = ["bf16" if self.in_bf16 else "fp32", "FlashAttention" if self.is_flash else "plain attention"]
        return ", ".join(words + ["compiled"] * self.is_compiled)
