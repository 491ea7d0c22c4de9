"""The architectures that plmflow knows, and their vocabularies. Planning imports this module, so it needs no torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from plmflow.core.deferred import deferred


@dataclass(frozen=True)
class Alphabet:
    """A vocabulary. Every residue is exactly one token, and a letter that the vocabulary lacks becomes `<unk>`."""

    tokens: tuple[str, ...]
    start_token: str = "<bos>"

    def __len__(self) -> int:
        return len(self.tokens)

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
            if token.isalpha():
                table[ord(token)] = index
        return table


AMPLIFY = Alphabet(("<pad>", "<unk>", "<mask>", "<bos>", "<eos>", "|", *"LAGVSERTIDPKQNFYMHWC", "B"))
AMPLIFY_32 = Alphabet(("<pad>", "<unk>", "<mask>", "<bos>", "<eos>", "|", *"XBOUZJ", *"LAGVSERTIDPKQNFYMHWC"))
ESM2 = Alphabet(
    ("<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWC", *"XBUZO.-", "<null_1>", "<mask>"), start_token="<cls>"
)


@dataclass(frozen=True)
class Architecture:
    encoder: Callable[..., Any]
    """Builds the `Encoder` from a `ModelConfig`. That class converts its weights to the published layout and back."""
    alphabet: Alphabet
    sizes: Mapping[str, tuple[int, int, int]]
    """The layers, width and heads of each published size. The intermediate size is four times the width."""
    model_type: str
    """The `model_type` in its `config.json`, in lower case. With the alphabet's size, it identifies a checkpoint."""
    required_options: Mapping[str, object]
    """Options of the published config for which our encoder has only this value."""
    read_options: Callable[[Mapping[str, Any]], dict[str, Any]]
    """Returns the keys of `ModelConfig` beyond the sizes, from a published config."""
    first_hidden_state: int
    """The block whose output opens the published model's `hidden_states`. The embedded tokens count as block 0."""


_AMPLIFY = Architecture(
    encoder=deferred("plmflow.models.amplify:Amplify"),
    alphabet=AMPLIFY,
    sizes={"120M": (24, 640, 10), "350M": (32, 960, 15)},
    model_type="amplify",
    required_options={"normalized_transformer": False, "rms_norm": True, "layer_norm_after_embedding": False},
    read_options=lambda published: {"max_length": published["max_length"], "norm_epsilon": published.get("norm_eps")},
    first_hidden_state=1,
)

ARCHITECTURES = {
    "amplify": _AMPLIFY,
    "amplify_32": replace(_AMPLIFY, encoder=deferred("plmflow.models.amplify:Amplify32"), alphabet=AMPLIFY_32),
    "esm2": Architecture(
        encoder=deferred("plmflow.models.esm2:Esm2"),
        alphabet=ESM2,
        sizes={"8M": (6, 320, 20), "35M": (12, 480, 20), "150M": (30, 640, 20), "650M": (33, 1280, 20)},
        model_type="esm",
        required_options={"position_embedding_type": "rotary", "emb_layer_norm_before": False},
        read_options=lambda published: {
            "max_length": published["max_position_embeddings"] - 2,
            "norm_epsilon": published["layer_norm_eps"],
            "token_dropout": published["token_dropout"],
        },
        first_hidden_state=0,
    ),
}

if TYPE_CHECKING:
    ArchitectureName = str
else:
    ArchitectureName = Literal[tuple(ARCHITECTURES)]
