"""ESM-2 (Lin et al., 2023), stored under the names that `transformers` uses."""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, linear, pad

from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Block
from plmflow.models.packing import Packed
from plmflow.models.tensors import Tensors

INIT_DEVIATION = 0.02
# This share of the tokens was not <mask> in ESM-2's own training.
_UNMASKED_SHARE = 1 - 0.15 * 0.8

_PUBLISHED_NAMES = {
    "embedding": "esm.embeddings.word_embeddings",
    "final_norm": "esm.encoder.emb_layer_norm_after",
    "head_dense": "lm_head.dense",
    "head_norm": "lm_head.layer_norm",
    "bias": "lm_head.bias",
    "layers": "esm.encoder.layer",
    "attention_norm": "attention.LayerNorm",
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attention_out": "attention.output.dense",
    "feed_norm": "LayerNorm",
    "feed_in": "intermediate.dense",
    "feed_out": "output.dense",
}
_UNUSED = re.compile(r"esm\.embeddings\.position_.*|esm\.contact_head\..*|lm_head\.decoder\..*|.*\.inv_freq")


class Esm2(Encoder):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(len(self.alphabet), config.width)
        self.layers = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.final_norm, self.head_norm = (nn.LayerNorm(config.width, config.norm_epsilon) for _ in range(2))
        self.head_dense = nn.Linear(config.width, config.width)
        self.bias = nn.Parameter(torch.zeros(len(self.alphabet)))

    @property
    def blocks(self) -> Sequence[Block]:
        return cast(Sequence[Block], self.layers)

    def embed(self, packed: Packed) -> Tensor:
        embedded: Tensor = self.embedding(packed.tokens)
        if not self.config.token_dropout:
            return embedded
        is_mask = packed.tokens == self.alphabet.mask
        lengths = packed.offsets.diff()
        masks = pad(is_mask.cumsum(0), (1, 0))[packed.offsets].diff()
        shown = (1 - masks / lengths).clamp(min=1e-3).repeat_interleave(lengths, output_size=len(is_mask))
        return embedded.masked_fill(is_mask[:, None], 0) * _UNMASKED_SHARE / shown[:, None]

    def normalise(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.final_norm(hidden))

    def decode(self, hidden: Tensor) -> Tensor:
        return linear(self.head_norm(_gelu(self.head_dense(self.normalise(hidden)))), self.embedding.weight, self.bias)

    def initialise(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=INIT_DEVIATION, generator=generator)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def published_config(self) -> dict[str, Any]:
        return {
            "model_type": "esm",
            "architectures": ["EsmForMaskedLM"],
            "position_embedding_type": "rotary",
            # The published configs count in the same way, so that their 1,026 stands for 1,024 tokens.
            "max_position_embeddings": self.config.max_length + 2,
            "token_dropout": self.config.token_dropout,
            "emb_layer_norm_before": False,
            "layer_norm_eps": self.config.norm_epsilon,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
            "mask_token_id": self.alphabet.mask,
            "pad_token_id": self.alphabet.tokens.index("<pad>"),
        }

    def tokenizer_files(self) -> dict[str, str]:
        config = json.dumps({"tokenizer_class": "EsmTokenizer"})
        return {"vocab.txt": "\n".join(self.alphabet.tokens), "tokenizer_config.json": config}

    def published_weights(self) -> Tensors:
        weights = {_published_name(name): tensor for name, tensor in self.state_dict().items() if name != "frequencies"}
        for index in range(self.config.layers):
            weights[f"esm.encoder.layer.{index}.attention.self.rotary_embeddings.inv_freq"] = self.frequencies.clone()
        return weights

    def own_weights(self, published: Tensors) -> Tensors:
        own_names = {_published_name(name): name for name in self.state_dict()}
        weights = {
            own_names.get(name, name): tensor for name, tensor in published.items() if not _UNUSED.fullmatch(name)
        }
        # The published frequencies were rounded to float16, and the weights were trained with those.
        stored = (tensor for name, tensor in published.items() if name.endswith(".inv_freq"))
        return weights | {"frequencies": next(stored, self.frequencies)}


def _gelu(hidden: Tensor) -> Tensor:
    """Apply GELU. torch's fused kernel moves logits by 1e-4, which is harmless only in training or in bf16."""
    if torch.is_grad_enabled() or hidden.dtype == torch.bfloat16:
        return gelu(hidden)
    return hidden * 0.5 * (1 + torch.erf(hidden / 2**0.5))


def _published_name(name: str) -> str:
    if name == "bias":
        return _PUBLISHED_NAMES[name]
    *modules, last = name.split(".")
    return ".".join([*(_PUBLISHED_NAMES.get(module, module) for module in modules), last])


class _Block(Block):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.attention_norm, self.feed_norm = (nn.LayerNorm(config.width, config.norm_epsilon) for _ in range(2))
        self.query, self.key, self.value, self.attention_out = (nn.Linear(config.width, config.width) for _ in range(4))
        self.feed_in = nn.Linear(config.width, config.intermediate_size)
        self.feed_out = nn.Linear(config.intermediate_size, config.width)

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        normed = self.attention_norm(hidden)
        queries, keys, values = [
            torch.unflatten(part(normed), 1, (self.heads, -1)) for part in (self.query, self.key, self.value)
        ]
        return queries, keys, values

    def finish(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = hidden + self.attention_out(attended)
        return cast(Tensor, hidden + self.feed_out(_gelu(self.feed_in(self.feed_norm(hidden)))))
