"""AMPLIFY (Fournier et al., 2024), as published and in the 32-token layout of CoPeP's checkpoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Block
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors

INIT_RANGE = 0.02

_MODELLING, _MASKED_LM = Path(__file__).with_name("modeling_amplify.py"), "AmplifyForMaskedLM"


class Amplify(Encoder):
    """The AMPLIFY encoder. Its parameters carry the published names."""

    head_prefix = "decoder."

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.encoder = nn.Embedding(self.alphabet.rows, config.width)
        self.transformer_encoder = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.layer_norm_2 = RmsNorm(config)
        self.decoder = nn.Linear(config.width, self.alphabet.rows)

    @property
    def blocks(self) -> Sequence[Block]:
        return cast(Sequence[Block], self.transformer_encoder)

    def embed(self, packed: Packed) -> Tensor:
        return cast(Tensor, self.encoder(packed.tokens))

    def normalise(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.layer_norm_2(hidden))

    def decode(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.decoder(self.normalise(hidden)))

    def initialise(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.uniform_(module.weight, -INIT_RANGE, INIT_RANGE, generator=generator)
        nn.init.zeros_(self.decoder.bias)

    def published_config(self) -> dict[str, Any]:
        return {
            "model_type": "AMPLIFY",
            "max_length": self.config.max_length,
            "pad_token_id": self.alphabet.pad,
            "rope_theta": self.config.rope_theta,
            "norm_eps": self.config.norm_epsilon,
            "embedding_init_range": INIT_RANGE,
            "decoder_init_range": INIT_RANGE,
        }

    def published_weights(self) -> Tensors:
        return {name: tensor for name, tensor in self.state_dict().items() if name != "frequencies"}

    def own_weights(self, published: Tensors) -> Tensors:
        return published | {"frequencies": self.frequencies}

    def standalone(self) -> tuple[Tensors, dict[str, Any], dict[str, str]]:
        classes = {"AutoConfig": "AmplifyConfig", "AutoModel": "AmplifyModel", "AutoModelForMaskedLM": _MASKED_LM}
        config = {
            "architectures": [_MASKED_LM],
            "auto_map": {auto: f"{_MODELLING.stem}.{name}" for auto, name in classes.items()},
        }
        return Amplify.published_weights(self), config, {_MODELLING.name: _MODELLING.read_text()}


class Amplify32(Amplify):
    """AMPLIFY with 32 tokens. Its file interleaves q, k and v by head, and has the gate after the value."""

    def published_weights(self) -> Tensors:
        return self.in_saved_layout(super().published_weights())

    def in_saved_layout(self, stored: Tensors) -> Tensors:
        if "layer_norm_2.weight" not in stored:
            return stored
        weights = dict(stored)
        weights["layer_norm.weight"] = weights.pop("layer_norm_2.weight")
        for block in self._block_names():
            by_head = [weights.pop(f"{block}.{name}.weight").unflatten(0, (self.config.heads, -1)) for name in "qkv"]
            weights[f"{block}.qkv.weight"] = torch.cat(by_head, dim=1).flatten(0, 1)
            weights[f"{block}.c_fc.weight"] = torch.cat(weights.pop(f"{block}.ffn.w12.weight").chunk(2)[::-1])
            weights[f"{block}.mlp_c_proj.weight"] = weights.pop(f"{block}.ffn.w3.weight")
        return weights

    def own_weights(self, published: Tensors) -> Tensors:
        weights = super().own_weights(published)
        weights["layer_norm_2.weight"] = weights.pop("layer_norm.weight")
        for block in self._block_names():
            parts = weights.pop(f"{block}.qkv.weight").unflatten(0, (self.config.heads, 3, -1)).unbind(1)
            weights |= {f"{block}.{name}.weight": part.flatten(0, 1) for name, part in zip("qkv", parts, strict=True)}
            weights[f"{block}.ffn.w12.weight"] = torch.cat(weights.pop(f"{block}.c_fc.weight").chunk(2)[::-1])
            weights[f"{block}.ffn.w3.weight"] = weights.pop(f"{block}.mlp_c_proj.weight")
        return weights

    def _block_names(self) -> list[str]:
        return [f"transformer_encoder.{index}" for index in range(self.config.layers)]


class _Block(Block):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.q, self.k, self.v, self.wo = (nn.Linear(config.width, config.width, bias=False) for _ in range(4))
        # AMPLIFY takes two thirds of the nominal size, rounded up to a multiple of 8.
        self.ffn = _SwiGlu(config.width, -(-(2 * config.intermediate_size // 3) // 8) * 8)
        self.attention_norm = RmsNorm(config)
        self.ffn_norm = RmsNorm(config)

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # AMPLIFY rotates adjacent dimensions. Reordering those of queries and keys alike changes no score.
        query, key = (
            part.weight.unflatten(0, (self.heads, -1, 2)).transpose(1, 2).flatten(0, 2) for part in (self.q, self.k)
        )
        normed = self.attention_norm(hidden)
        queries, keys, values = [
            torch.unflatten(linear(normed, weight), 1, (self.heads, -1)) for weight in (query, key, self.v.weight)
        ]
        return queries, keys, values

    def mix(self, attended: Tensor) -> Tensor:
        return cast(Tensor, self.wo(attended))

    def feed(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.ffn(self.ffn_norm(hidden)))


class _SwiGlu(nn.Module):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.w12 = nn.Linear(width, 2 * inner_width, bias=False)
        self.w3 = nn.Linear(inner_width, width, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        # There are two products, since the backward pass of a fused one would have to join every token's gradients.
        gate, value = [linear(hidden, weight) for weight in self.w12.weight.chunk(2)]
        return cast(Tensor, self.w3(silu(gate) * value))


class RmsNorm(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(config.width))
        self.epsilon = config.norm_epsilon

    def forward(self, hidden: Tensor) -> Tensor:
        # Squares overflow in half precision.
        exact = hidden.float()
        scaled = exact * torch.rsqrt(exact.square().mean(-1, keepdim=True) + self.epsilon)
        return scaled.to(hidden.dtype) * self.weight
