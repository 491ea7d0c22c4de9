"""What both architectures are: pre-norm blocks with rotary attention, over packed proteins."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig
from plmflow.models.kernels import Block, Kernels
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors


class Encoder(nn.Module):
    frequencies: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.alphabet = ARCHITECTURES[config.architecture].alphabet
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
        """Apply the final norm to the last block's output."""

    @abstractmethod
    def decode(self, hidden: Tensor) -> Tensor:
        """Turn the last block's output into logits."""

    @abstractmethod
    def initialise(self, seed: int) -> None: ...

    @abstractmethod
    def published_config(self) -> dict[str, Any]: ...

    @abstractmethod
    def published_weights(self) -> Tensors: ...

    @abstractmethod
    def own_weights(self, published: Tensors) -> Tensors:
        """Convert weights from the published layout. This undoes `published_weights`."""

    def tokenizer_files(self) -> dict[str, str]:
        """Return the name and the text of any files that a checkpoint has beside its config and its weights."""
        return {}

    def forward(self, packed: Packed, selected: Tensor, kernels: Kernels | None = None) -> Tensor:
        """Return the logits at the selected tokens only."""
        use = kernels or self.kernels
        hidden = _last_of(self.hidden_states(packed, selected, use))
        # Scores are differences of logits, which bf16 would round to steps of about 0.03.
        with torch.autocast(hidden.device.type, torch.bfloat16, enabled=use.in_bf16 and torch.is_grad_enabled()):
            return self.decode(hidden).float()

    def embeddings(self, packed: Packed, selected: Tensor | None = None, kernels: Kernels | None = None) -> Tensor:
        """Return the vectors after the final norm, of every token or of those at `selected`."""
        return self.normalise(_last_of(self.hidden_states(packed, selected, kernels)))

    def hidden_states(
        self, packed: Packed, selected: Tensor | None = None, kernels: Kernels | None = None
    ) -> Iterator[Tensor]:
        """Yield the embedded tokens and then each block's output. The last is cut to `selected`, if that is given."""
        use = kernels or self.kernels
        angles = (packed.positions[:, None] * self.frequencies)[:, None, :]
        rotation = angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], dim=-1)
        if use.is_compiled:
            torch._dynamo.maybe_mark_dynamic(packed.offsets, 0)

        def apply(block: Block, hidden: Tensor, is_last: bool) -> Tensor:
            with torch.autocast(hidden.device.type, torch.bfloat16, enabled=use.in_bf16):
                # Nothing attends to the last block's output, so only the selected tokens need the rest of it.
                if is_last and selected is not None:
                    attended = use.attention(block, hidden, rotation, packed, use.attend)
                    return block.finish(hidden[selected], attended[selected])
                return use.whole_block(block, hidden, rotation, packed, use.attend)

        yield (hidden := self.embed(packed))
        for number, block in enumerate(self.blocks, start=1):
            arguments = (block, hidden, number == self.config.layers)
            recomputes = self.recomputes_activations and torch.is_grad_enabled()
            hidden = checkpoint(apply, *arguments, use_reentrant=False) if recomputes else apply(*arguments)
            yield hidden


def _last_of(states: Iterator[Tensor]) -> Tensor:
    """Return the last item, without holding on to the others."""
    return deque(states, maxlen=1).pop()
