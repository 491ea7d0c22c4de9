"""What both architectures are: pre-norm blocks with rotary attention, over packed proteins."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from plmflow.core.config import ModelConfig
from plmflow.models.alphabet import ALPHABETS
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors


class Block(nn.Module):
    """Split around attention, so that the two halves, which treat each token alone, can be compiled."""

    @abstractmethod
    def project(self, hidden: Tensor) -> Tensor:
        """(tokens, 3, heads, head width): queries, keys and values, with rotary pairs half a head apart."""

    @abstractmethod
    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        """Both residual branches."""


def _before_attention(block: Block, hidden: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    queries, keys, values = block.project(hidden).unbind(1)

    def rotate(heads: Tensor) -> Tensor:
        exact = heads.float()
        return (exact * cosines + exact.roll(exact.shape[-1] // 2, -1) * sines).to(heads.dtype)

    return rotate(queries), rotate(keys), values


def _after_attention(block: Block, hidden: Tensor, attended: Tensor) -> Tensor:
    return block.finish(hidden, attended)


@dataclass(frozen=True)
class Kernels:
    """How a block is computed. Every choice gives the same numbers, within rounding."""

    attend: Callable[[Packed, Tensor, Tensor, Tensor], Tensor] = Packed.attend_plainly
    before: Callable[..., tuple[Tensor, Tensor, Tensor]] = _before_attention
    after: Callable[..., Tensor] = _after_attention
    in_bf16: bool = False
    """Of matrix products. Weights, gradients and norms stay in fp32."""

    def compiled(self) -> "Kernels":
        return replace(
            self, before=torch.compile(self.before, dynamic=True), after=torch.compile(self.after, dynamic=True)
        )


class Encoder(nn.Module):
    frequencies: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.alphabet = ALPHABETS[config.architecture]
        self.kernels, self.recomputes_activations = Kernels(), False
        head_width = config.width // config.heads
        self.register_buffer("frequencies", 1 / 10000.0 ** (torch.arange(0, head_width, 2) / head_width))

    @property
    @abstractmethod
    def blocks(self) -> Sequence[Block]: ...

    @abstractmethod
    def embed(self, packed: Packed) -> Tensor: ...

    @abstractmethod
    def normalise(self, hidden: Tensor) -> Tensor:
        """The final norm, of the last block's output."""

    @abstractmethod
    def decode(self, hidden: Tensor) -> Tensor:
        """From the last block's output to logits."""

    @abstractmethod
    def initialise(self, seed: int) -> None: ...

    @abstractmethod
    def published_config(self) -> dict[str, Any]: ...

    @abstractmethod
    def published_weights(self) -> Tensors: ...

    @abstractmethod
    def own_weights(self, published: Tensors) -> Tensors:
        """The inverse of `published_weights`."""

    def forward(self, packed: Packed, selected: Tensor, kernels: Kernels | None = None) -> Tensor:
        """Logits at the selected tokens only."""
        use = kernels or self.kernels
        # Here, and not around the call: DeepSpeed switches off any autocast that it finds outside the module.
        with torch.autocast(selected.device.type, torch.bfloat16, enabled=use.in_bf16):
            return self.decode(_last_of(self.hidden_states(packed, selected, use))).float()

    def embeddings(self, packed: Packed, selected: Tensor | None = None, kernels: Kernels | None = None) -> Tensor:
        """The vectors after the final norm: every token's, or those at `selected`."""
        return self.normalise(_last_of(self.hidden_states(packed, selected, kernels)))

    def hidden_states(
        self, packed: Packed, selected: Tensor | None = None, kernels: Kernels | None = None
    ) -> Iterator[Tensor]:
        """The embedded tokens, then each block's output; the last block's only at `selected`, if that is given."""
        use = kernels or Kernels()
        angles = (packed.positions[:, None] * self.frequencies)[:, None, :]
        cosines = angles.cos().repeat(1, 1, 2)
        sines = torch.cat([-angles.sin(), angles.sin()], dim=-1)

        def apply(block: Block, hidden: Tensor, is_last: bool) -> Tensor:
            attended = use.attend(packed, *use.before(block, hidden, cosines, sines)).flatten(1)
            # Nothing attends to the last block's output, so only the selected tokens need the rest of it.
            if is_last and selected is not None:
                return block.finish(hidden[selected], attended[selected])
            return use.after(block, hidden, attended)

        yield (hidden := self.embed(packed))
        for number, block in enumerate(self.blocks, start=1):
            arguments = (block, hidden, number == self.config.layers)
            recomputes = self.recomputes_activations and torch.is_grad_enabled()
            hidden = checkpoint(apply, *arguments, use_reentrant=False) if recomputes else apply(*arguments)
            yield hidden


def _last_of(states: Iterator[Tensor]) -> Tensor:
    """Without holding on to the others."""
    return deque(states, maxlen=1).pop()
