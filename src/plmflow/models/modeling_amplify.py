"""AMPLIFY (Fournier et al., 2024) for `transformers`.

`plmflow export-model` copies this file beside the weights, so it imports nothing from plmflow.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention, silu
from transformers import PretrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput, MaskedLMOutput


class AmplifyConfig(PretrainedConfig):
    model_type = "AMPLIFY"

    def __init__(self, max_length: int = 512, rope_theta: float = 10_000.0, **others: Any) -> None:
        super().__init__(**others)
        self.max_position_embeddings, self.rope_theta = others.get("max_position_embeddings", max_length), rope_theta


class AmplifyBlock(nn.Module):
    def __init__(self, config: AmplifyConfig) -> None:
        super().__init__()
        width, self.heads = config.hidden_size, config.num_attention_heads
        inner = -(-(2 * config.intermediate_size // 3) // 8) * 8
        self.q, self.k, self.v, self.wo = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.attention_norm, self.ffn_norm = (nn.RMSNorm(width, config.norm_eps) for _ in range(2))
        self.ffn = nn.ModuleDict(
            {"w12": nn.Linear(width, 2 * inner, bias=False), "w3": nn.Linear(inner, width, bias=False)}
        )

    def forward(self, hidden: Tensor, angles: Tensor, is_seen: Tensor | None) -> Tensor:
        normed = self.attention_norm(hidden)
        queries, keys, values = (
            part(normed).unflatten(2, (self.heads, -1)).transpose(1, 2) for part in (self.q, self.k, self.v)
        )
        attended = scaled_dot_product_attention(_rotated(queries, angles), _rotated(keys, angles), values, is_seen)
        hidden = hidden + self.wo(attended.transpose(1, 2).flatten(2))
        gate, value = self.ffn["w12"](self.ffn_norm(hidden)).chunk(2, dim=-1)
        output: Tensor = hidden + self.ffn["w3"](silu(gate) * value)
        return output


def _rotated(heads: Tensor, angles: Tensor) -> Tensor:
    """Rotate each pair of adjacent dimensions."""
    even, odd, cosines, sines = heads[..., 0::2].float(), heads[..., 1::2].float(), angles.cos(), angles.sin()
    return torch.stack([even * cosines - odd * sines, even * sines + odd * cosines], -1).flatten(-2).to(heads.dtype)


class _Amplify(PreTrainedModel):
    config_class = AmplifyConfig

    def __init__(self, config: AmplifyConfig) -> None:
        super().__init__(config)
        self.encoder = nn.Embedding(config.vocab_size, config.hidden_size)
        self.transformer_encoder = nn.ModuleList(AmplifyBlock(config) for _ in range(config.num_hidden_layers))
        self.layer_norm_2 = nn.RMSNorm(config.hidden_size, config.norm_eps)
        self.decoder = nn.Linear(config.hidden_size, config.vocab_size)
        self.post_init()  # type: ignore[no-untyped-call, unused-ignore]

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder

    def states(self, input_ids: Tensor, attention_mask: Tensor | None, every: bool) -> tuple[Tensor, ...]:
        """Return the last block's output after the final norm. With `every`, the input of each block comes first."""
        head_width, device = self.config.hidden_size // self.config.num_attention_heads, input_ids.device
        frequencies = 1 / self.config.rope_theta ** (torch.arange(0, head_width, 2, device=device) / head_width)
        is_token = torch.ones_like(input_ids) if attention_mask is None else attention_mask.long()
        # Positions count only real tokens, so padding may be on either side.
        angles = (is_token.cumsum(1) - 1)[:, None, :, None] * frequencies
        is_seen = None if attention_mask is None else attention_mask.bool()[:, None, None, :]
        hidden, kept = self.encoder(input_ids), []
        for block in self.transformer_encoder:
            kept += [hidden] * every
            hidden = block(hidden, angles, is_seen)
        return (*kept, self.layer_norm_2(hidden))


class AmplifyModel(_Amplify):
    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, output_hidden_states: bool = False, **_: Any
    ) -> BaseModelOutput:
        states: Any = self.states(input_ids, attention_mask, bool(output_hidden_states))
        return BaseModelOutput(last_hidden_state=states[-1], hidden_states=states if output_hidden_states else None)


class AmplifyForMaskedLM(_Amplify):
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        output_hidden_states: bool = False,
        **_: Any,
    ) -> MaskedLMOutput:
        states: Any = self.states(input_ids, attention_mask, bool(output_hidden_states))
        logits = self.decoder(states[-1])
        loss: Any = None if labels is None else cross_entropy(logits.flatten(0, 1).float(), labels.flatten())
        return MaskedLMOutput(loss=loss, logits=logits, hidden_states=states if output_hidden_states else None)
