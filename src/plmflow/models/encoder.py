"""What every architecture is: pre-norm blocks with rotary attention, over packed proteins."""

from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from plmflow.models.config import CheckpointConfig, ModelConfig
from plmflow.models.kernels import Block, Kernels
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors
from plmflow.models.vocabulary import fast_tokenizer


class Encoder(nn.Module):
    frequencies: Tensor
    head_prefix: ClassVar[str] = "lm_head."
    """How the published names of the masked-LM head's tensors begin."""
    refusal: tuple[object, str, str] | None = None
    """If its checkpoint had no such head, the place, cause and remedy of the error that asking for one is."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = CheckpointConfig.of(config)
        self.alphabet = self.config.alphabet
        self.kernels, self.recomputes_activations = Kernels(), False
        head_width = config.width // config.heads
        self.register_buffer("frequencies", 1 / self.config.rope_theta ** (torch.arange(0, head_width, 2) / head_width))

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

    def in_saved_layout(self, stored: Tensors) -> Tensors:
        """Name a checkpoint's tensors as `published_weights` does. Only those that change no output may be dropped."""
        return stored

    def standalone(self) -> tuple[Tensors, dict[str, Any], dict[str, str]]:
        """Return what `transformers` needs: the weights, any more keys of the config, and any more files' texts."""
        return self.published_weights(), {}, {}

    def tokenizer_files(self) -> dict[str, str]:
        """Return the name and the text of each of the tokenizer's files."""
        return fast_tokenizer(self.alphabet)

    def cropping(self, length: int | None, frame_as_whole: bool | None) -> Self:
        """Change how inputs are cropped for this model. None leaves a setting as it is."""
        changes = {"max_length": length, "frame_as_whole": frame_as_whole}
        self.config = self.config.model_copy(update={key: of for key, of in changes.items() if of is not None})
        return self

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

        def apply(block: Block, hidden: Tensor, number: int) -> Tensor:
            keys = None if packed.dropout_keys is None else packed.dropout_keys + number * 2 * self.config.width
            with torch.autocast(hidden.device.type, torch.bfloat16, enabled=use.in_bf16):
                # Nothing attends to the last block's output, so only the selected tokens need the rest of it.
                if number == self.config.layers and selected is not None:
                    attended = use.attention(block, hidden, rotation, packed, use.attend)
                    return block.finish(hidden[selected], attended[selected], None if keys is None else keys[selected])
                return use.whole_block(block, hidden, rotation, packed, use.attend, keys)

        yield (hidden := self.embed(packed))
        for number, block in enumerate(self.blocks, start=1):
            arguments = (block, hidden, number)
            recomputes = self.recomputes_activations and torch.is_grad_enabled()
            hidden = checkpoint(apply, *arguments, use_reentrant=False) if recomputes else apply(*arguments)
            yield hidden


def _last_of(states: Iterator[Tensor]) -> Tensor:
    """Return the last item, without holding on to the others."""
    return deque(states, maxlen=1).pop()
