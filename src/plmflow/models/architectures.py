"""The architectures that plmflow knows, and their vocabularies. Planning imports this module, so it needs no torch."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from plmflow.core.deferred import deferred

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"


@dataclass(frozen=True)
class Alphabet:
    """A vocabulary. Every residue is exactly one token, and a letter that the vocabulary lacks becomes `<unk>`."""

    tokens: tuple[str, ...]
    start_token: str = "<bos>"
    spare_rows: int = 0
    """How many rows of the embedding and of the logits follow those of the tokens."""

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def rows(self) -> int:
        return len(self.tokens) + self.spare_rows

    @property
    def pad(self) -> int:
        return self.tokens.index("<pad>")

    @property
    def start(self) -> int:
        return self.tokens.index(self.start_token)

    @property
    def end(self) -> int:
        return self.tokens.index("<eos>")

    @property
    def mask(self) -> int:
        return self.tokens.index("<mask>")

    @property
    def unknown(self) -> int:
        return self.tokens.index("<unk>")

    @cached_property
    def by_byte(self) -> NDArray[np.int64]:
        table = np.full(256, self.unknown, np.int64)
        for index, token in enumerate(self.tokens):
            if len(token) == 1 and "A" <= token <= "Z":
                table[ord(token)] = index
        return table


AMPLIFY = Alphabet(("<pad>", "<unk>", "<mask>", "<bos>", "<eos>", "|", *"LAGVSERTIDPKQNFYMHWC", "B"))
AMPLIFY_32 = Alphabet(("<pad>", "<unk>", "<mask>", "<bos>", "<eos>", "|", *"XBOUZJ", *"LAGVSERTIDPKQNFYMHWC"))
ESM2 = Alphabet(
    ("<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWC", *"XBUZO.-", "<null_1>", "<mask>"), start_token="<cls>"
)
ESMC = Alphabet((*ESM2.tokens[:31], "|", "<mask>"), start_token="<cls>", spare_rows=31)


@dataclass(frozen=True)
class Architecture:
    encoder: Callable[..., Any]
    """Builds the `Encoder` from a `ModelConfig`. That class converts its weights to the published layout and back."""
    alphabet: Alphabet
    sizes: Mapping[str, tuple[int, int, int, int]]
    """The layers, width, heads and intermediate size of each published size."""
    model_type: str
    """The `model_type` in its `config.json`, in lower case. If two share one, the alphabet's size decides."""
    required_options: Mapping[str, object]
    """Options of the published config for which our encoder has only this value."""
    read_options: Callable[[Mapping[str, Any]], dict[str, Any]]
    """Returns the keys of `CheckpointConfig` from a published config. It may leave out the usual names of the sizes."""
    first_hidden_state: int
    """The block whose output opens the published model's `hidden_states`. The embedded tokens count as block 0."""
    feed_matrices: int = 2
    """A block's feed-forward layer has as many weights as so many matrices of the width by the intermediate size."""
    shortest_cut_crop: float = math.inf
    """The published models have met crops without the start and end tokens only from this length up."""


def _amplify_options(published: Mapping[str, Any]) -> dict[str, Any]:
    return {"max_length": published["max_length"], "norm_epsilon": published.get("norm_eps")}


def _esm2_options(published: Mapping[str, Any]) -> dict[str, Any]:
    """Read ESM-2's options. What is missing has the default of `transformers`, which is not always ESM-2's value."""
    if (positions := published.get("position_embedding_type", "absolute")) != "rotary":
        raise ValueError(f"position_embedding_type is {positions}")
    return {
        "max_length": published.get("max_position_embeddings", 1026) - 2,
        "norm_epsilon": published.get("layer_norm_eps", 1e-12),
        "token_dropout": bool(published.get("token_dropout")),
        "untied_head": not published.get("tie_word_embeddings", True),
    }


def _esmc_options(published: Mapping[str, Any]) -> dict[str, Any]:
    rope = dict(published.get("rope_parameters") or {})
    options = {"max_length": published.get("max_position_embeddings", 2048)}
    options |= {"rope_theta": rope.pop("rope_theta")} if "rope_theta" in rope else {}
    if rope not in ({}, {"rope_type": "default"}):
        raise ValueError(f"rope_parameters is {published['rope_parameters']}")
    # The first published configs have other names, and leave the feed-forward width to a formula.
    if width := published.get("d_model"):
        inner = published.get("intermediate_size") or (8 * width // 3 + 255) // 256 * 256
        sizes = {"layers": published["n_layers"], "heads": published["n_heads"]}
        options |= {"width": width, "intermediate_size": inner, **sizes}
    return options


_AMPLIFY = Architecture(
    encoder=deferred("plmflow.models.amplify:Amplify"),
    alphabet=AMPLIFY,
    sizes={"120M": (24, 640, 10, 2560), "350M": (32, 960, 15, 3840)},
    model_type="amplify",
    required_options={
        "normalized_transformer": False,
        "rms_norm": True,
        "layer_norm_after_embedding": False,
        "layer_norm_before_last_layer": True,
        "hidden_act": "swiglu",
    },
    read_options=_amplify_options,
    first_hidden_state=1,
    shortest_cut_crop=512,
)

ARCHITECTURES = {
    "amplify": _AMPLIFY,
    "amplify_32": replace(_AMPLIFY, encoder=deferred("plmflow.models.amplify:Amplify32"), alphabet=AMPLIFY_32),
    "esm2": Architecture(
        encoder=deferred("plmflow.models.esm2:Esm2"),
        alphabet=ESM2,
        sizes={
            "8M": (6, 320, 20, 1280),
            "35M": (12, 480, 20, 1920),
            "150M": (30, 640, 20, 2560),
            "650M": (33, 1280, 20, 5120),
        },
        model_type="esm",
        required_options={"emb_layer_norm_before": False, "add_cross_attention": False, "is_folding_model": False},
        read_options=_esm2_options,
        first_hidden_state=0,
    ),
    "esmc": Architecture(
        encoder=deferred("plmflow.models.esmc:Esmc"),
        alphabet=ESMC,
        sizes={"300M": (30, 960, 15, 2560), "600M": (36, 1152, 18, 3072)},
        model_type="esmc",
        required_options={
            "hidden_act": "silu",
            "attention_bias": False,
            "mlp_bias": False,
            "tie_word_embeddings": False,
        },
        read_options=_esmc_options,
        first_hidden_state=0,
        feed_matrices=3,
    ),
}

if TYPE_CHECKING:
    ArchitectureName = str
else:
    ArchitectureName = Literal[tuple(ARCHITECTURES)]
