"""ESM-C (EvolutionaryScale, 2024), stored under the names that `transformers` uses."""

import re
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, silu

from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.esm2 import initialise_as_transformers
from plmflow.models.kernels import Block
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors

# A model of this many layers adds its residual branches unscaled.
_UNSCALED_LAYERS = 36

# These turn the names of the original code, and those of its fused kernels, into ours.
_RENAMED = {
    r"^esmc\.": "",
    r"^embed\.": "embed_tokens.",
    r"^transformer\.blocks\.": "layers.",
    r"^transformer\.norm\.": "norm.",
    r"\.attn\.layernorm_qkv\.(0\.|layer_norm_)": ".input_layernorm.",
    r"\.attn\.layernorm_qkv\.(1\.)?weight": ".self_attn.q_proj|k_proj|v_proj.weight",
    r"\.attn\.out_proj\.": ".self_attn.o_proj.",
    r"\.attn\.([qk])_ln\.": r".self_attn.\1_norm.",
    r"\.ffn\.(0\.|layer_norm_)": ".post_attention_layernorm.",
    r"\.ffn\.(1\.|fc1_)weight": ".mlp.gate_proj|up_proj.weight",
    r"\.ffn\.(3\.|fc2_)weight": ".mlp.down_proj.weight",
    r"^(sequence|lm)_head\.0\.": "lm_head.dense.",
    r"^(sequence|lm)_head\.2\.": "lm_head.layer_norm.",
    r"^(sequence|lm)_head\.3\.": "lm_head.decoder.",
}
# `transformers` computes the rotary frequencies anew, and the rest is the fused kernels' own record of FP8 scales.
_UNUSED = re.compile(r".*\.((original_)?inv_freq|_extra_state)")


class Esmc(Encoder):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, rows = config.width, self.alphabet.rows
        self.embed_tokens = nn.Embedding(rows, width)
        self.layers = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width, bias=False)
        self.lm_head = nn.ModuleDict(
            {"dense": nn.Linear(width, width), "layer_norm": nn.LayerNorm(width), "decoder": nn.Linear(width, rows)}
        )

    @property
    def blocks(self) -> Sequence[Block]:
        return cast(Sequence[Block], self.layers)

    def embed(self, packed: Packed) -> Tensor:
        return cast(Tensor, self.embed_tokens(packed.tokens))

    def normalise(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.norm(hidden))

    def decode(self, hidden: Tensor) -> Tensor:
        dense, norm, decoder = self.lm_head.values()
        return cast(Tensor, decoder(norm(gelu(dense(self.normalise(hidden))))))

    def initialise(self, seed: int) -> None:
        initialise_as_transformers(self, seed)

    def published_config(self) -> dict[str, Any]:
        return {
            "model_type": "esmc",
            "architectures": ["EsmcForMaskedLM"],
            "max_position_embeddings": self.config.max_length,
            "rope_parameters": {"rope_type": "default", "rope_theta": self.config.rope_theta},
            "tie_word_embeddings": False,
            "mask_token_id": self.alphabet.mask,
            "pad_token_id": self.alphabet.pad,
        }

    def published_weights(self) -> Tensors:
        return {self._published_name(name): of for name, of in self.state_dict().items() if name != "frequencies"}

    def in_saved_layout(self, stored: Tensors) -> Tensors:
        weights: Tensors = {}
        for name, tensor in ((name, tensor) for name, tensor in stored.items() if not _UNUSED.fullmatch(name)):
            own = name
            for pattern, replacement in _RENAMED.items():
                own = re.sub(pattern, replacement, own)
            if "|" in own:
                module, fused, _ = own.rsplit(".", 2)
                parts = zip(fused.split("|"), tensor.chunk(fused.count("|") + 1), strict=True)
                weights |= {f"esmc.{module}.{part}.weight": rows for part, rows in parts}
            else:
                weights[self._published_name(own)] = tensor
        return weights

    def own_weights(self, published: Tensors) -> Tensors:
        return {name.removeprefix("esmc."): of for name, of in published.items()} | {"frequencies": self.frequencies}

    def _published_name(self, name: str) -> str:
        return name if name.startswith(self.head_prefix) else f"esmc.{name}"


class _Block(Block):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        width, inner = config.width, config.intermediate_size
        self.divisor = (config.layers / _UNSCALED_LAYERS) ** 0.5
        self.input_layernorm, self.post_attention_layernorm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn = nn.ModuleDict(
            {f"{name}_proj": nn.Linear(width, width, bias=False) for name in "qkvo"}
            | {f"{name}_norm": nn.LayerNorm(width, bias=False) for name in "qk"}
        )
        sizes = {"gate_proj": (width, inner), "up_proj": (width, inner), "down_proj": (inner, width)}
        self.mlp = nn.ModuleDict({name: nn.Linear(*size, bias=False) for name, size in sizes.items()})

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normed, parts = self.input_layernorm(hidden), self.self_attn
        values = parts["v_proj"](normed)
        # The norms span all heads. They work in fp32, and attention needs its three inputs in one precision.
        queries, keys = [parts[f"{name}_norm"](parts[f"{name}_proj"](normed).float()) for name in "qk"]
        queries, keys, values = [
            torch.unflatten(part.to(values.dtype), 1, (self.heads, -1)) for part in (queries, keys, values)
        ]
        return queries, keys, values

    def mix(self, attended: Tensor) -> Tensor:
        return cast(Tensor, self.self_attn["o_proj"](attended) / self.divisor)

    def feed(self, hidden: Tensor) -> Tensor:
        normed, mlp = self.post_attention_layernorm(hidden), self.mlp
        return cast(Tensor, mlp["down_proj"](silu(mlp["gate_proj"](normed)) * mlp["up_proj"](normed)) / self.divisor)
