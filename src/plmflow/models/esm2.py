"""ESM-2 (Lin et al., 2023), stored under the names that `transformers` uses."""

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
from plmflow.models.vocabulary import plain_tokenizer

INIT_DEVIATION = 0.02
# This share of the tokens was not <mask> in ESM-2's own training.
_UNMASKED_SHARE = 1 - 0.15 * 0.8

_PUBLISHED_NAMES = {
    "embedding": "esm.embeddings.word_embeddings",
    "final_norm": "esm.encoder.emb_layer_norm_after",
    "head_dense": "lm_head.dense",
    "head_norm": "lm_head.layer_norm",
    "bias": "lm_head.bias",
    "decoder": "lm_head.decoder",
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
# None of these takes part in the logits or the embeddings of a model with rotary positions.
_UNUSED = re.compile(r"esm\.(embeddings\.position_|contact_head\.|pooler\.).*|.*\.inv_freq")
_EMBEDDING, _DECODER = "esm.embeddings.word_embeddings.weight", "lm_head.decoder.weight"


class Esm2(Encoder):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.embedding = nn.Embedding(self.alphabet.rows, config.width)
        self.layers = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.final_norm, self.head_norm = (nn.LayerNorm(config.width, config.norm_epsilon) for _ in range(2))
        self.head_dense = nn.Linear(config.width, config.width)
        self.bias = nn.Parameter(torch.zeros(self.alphabet.rows))
        self.decoder = nn.Linear(config.width, self.alphabet.rows, bias=False) if self.config.untied_head else None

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
        features = self.head_norm(_gelu(self.head_dense(self.normalise(hidden))))
        return linear(features, (self.decoder or self.embedding).weight, self.bias)

    def initialise(self, seed: int) -> None:
        initialise_as_transformers(self, seed)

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
            "rope_theta": self.config.rope_theta,
            "tie_word_embeddings": not self.config.untied_head,
            "hidden_dropout_prob": self.config.hidden_dropout,
            "attention_probs_dropout_prob": 0.0,
            "mask_token_id": self.alphabet.mask,
            "pad_token_id": self.alphabet.pad,
        }

    def tokenizer_files(self) -> dict[str, str]:
        return plain_tokenizer(self.alphabet)

    def published_weights(self) -> Tensors:
        weights = {_published_name(name): tensor for name, tensor in self.state_dict().items() if name != "frequencies"}
        return weights | dict.fromkeys(self._frequency_names(), self.frequencies)

    def in_saved_layout(self, stored: Tensors) -> Tensors:
        renamed = {_usual_spelling(name): tensor for name, tensor in stored.items()}
        weights = {name: tensor for name, tensor in renamed.items() if not _UNUSED.fullmatch(name)}
        # A tensor that two names share may be stored under either, or under both.
        for name, twin in [
            ("lm_head.bias", "lm_head.decoder.bias"),
            *([] if self.decoder else [(_EMBEDDING, _DECODER)]),
        ]:
            if twin in weights and torch.equal(weights.setdefault(name, weights[twin]), weights[twin]):
                del weights[twin]
        # The published frequencies were rounded to float16, and the weights were trained with those.
        frequencies = next((renamed[name] for name in sorted(renamed) if name.endswith(".inv_freq")), self.frequencies)
        return weights | dict.fromkeys(self._frequency_names(), frequencies)

    def own_weights(self, published: Tensors) -> Tensors:
        weights = {name: published[_published_name(name)] for name in self.state_dict() if name != "frequencies"}
        return weights | {"frequencies": published[self._frequency_names()[0]]}

    def _frequency_names(self) -> list[str]:
        return [f"esm.encoder.layer.{n}.attention.self.rotary_embeddings.inv_freq" for n in range(self.config.layers)]


def initialise_as_transformers(model: nn.Module, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.normal_(module.weight, std=INIT_DEVIATION, generator=generator)
        if isinstance(module, nn.Linear) and module.bias is not None:
            nn.init.zeros_(module.bias)


def _usual_spelling(name: str) -> str:
    """Undo the older names of a norm's tensors, and add the prefix that a bare encoder lacks."""
    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
    return re.sub(r"^(?=(embeddings|encoder|pooler|contact_head)\.)", "esm.", name)


def _gelu(hidden: Tensor) -> Tensor:
    """Apply GELU. torch's fused kernel moves logits by 1e-4, which is harmless only in training or in bf16."""
    if torch.is_grad_enabled() or hidden.dtype == torch.bfloat16:
        return gelu(hidden)
    return (hidden / 2**0.5).erf_().add_(1).mul_(hidden).mul_(0.5)


def _published_name(name: str) -> str:
    if name == "bias":
        return _PUBLISHED_NAMES[name]
    *modules, last = name.split(".")
    return ".".join([*(_PUBLISHED_NAMES.get(module, module) for module in modules), last])


class _Block(Block):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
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

    def mix(self, attended: Tensor) -> Tensor:
        return cast(Tensor, self.attention_out(attended))

    def feed(self, hidden: Tensor) -> Tensor:
        return cast(Tensor, self.feed_out(_gelu(self.feed_in(self.feed_norm(hidden)))))
