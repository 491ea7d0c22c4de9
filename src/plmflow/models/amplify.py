"""AMPLIFY (Fournier et al., 2024). Parameters carry the published tensor names."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from plmflow.core.config import ModelConfig
from plmflow.models import alphabet
from plmflow.models.packing import Packed

NORM_EPSILON = 1e-5
INIT_RANGE = 0.02


class Amplify(nn.Module):
    alphabet = alphabet.AMPLIFY

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = nn.Embedding(len(self.alphabet), config.width)
        self.transformer_encoder = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.layer_norm_2 = _RmsNorm(config.width)
        self.decoder = nn.Linear(config.width, len(self.alphabet))

    def initialise(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.uniform_(module.weight, -INIT_RANGE, INIT_RANGE, generator=generator)
        nn.init.zeros_(self.decoder.bias)

    def forward(self, packed: Packed, selected: Tensor) -> Tensor:
        """Logits at the selected tokens only."""
        head_width = self.config.width // self.config.heads
        frequencies = 10000.0 ** -(torch.arange(0, head_width, 2, device=selected.device) / head_width)
        angles = (packed.positions[:, None] * frequencies)[:, None, :]
        turns = torch.polar(torch.ones_like(angles), angles)
        hidden = self.encoder(packed.tokens)
        for block in self.transformer_encoder:
            hidden = block(hidden, packed, turns)
        logits: Tensor = self.decoder(self.layer_norm_2(hidden[selected]))
        return logits


class _Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.q, self.k, self.v, self.wo = (nn.Linear(config.width, config.width, bias=False) for _ in range(4))
        self.ffn = _SwiGlu(config.width, -(-(2 * config.intermediate_size // 3) // 8) * 8)
        self.attention_norm = _RmsNorm(config.width)
        self.ffn_norm = _RmsNorm(config.width)

    def forward(self, hidden: Tensor, packed: Packed, turns: Tensor) -> Tensor:
        projected = linear(self.attention_norm(hidden), torch.cat([self.q.weight, self.k.weight, self.v.weight]))
        queries, keys, values = projected.unflatten(1, (3, self.heads, -1)).unbind(1)
        attended = packed.attend(_rotate(queries, turns), _rotate(keys, turns), values)
        hidden = hidden + self.wo(attended.flatten(1))
        output: Tensor = hidden + self.ffn(self.ffn_norm(hidden))
        return output


def _rotate(heads: Tensor, turns: Tensor) -> Tensor:
    """Rotary positions, on adjacent pairs of dimensions."""
    pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(heads.dtype)


class _SwiGlu(nn.Module):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.w12 = nn.Linear(width, 2 * inner_width, bias=False)
        self.w3 = nn.Linear(inner_width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        gate, value = self.w12(hidden).chunk(2, dim=-1)
        output: Tensor = self.w3(silu(gate) * value)
        return output


class _RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, hidden: Tensor) -> Tensor:
        # Squares overflow in half precision.
        exact = hidden.float()
        scaled = exact * torch.rsqrt(exact.square().mean(-1, keepdim=True) + NORM_EPSILON)
        return scaled.to(hidden.dtype) * self.weight
