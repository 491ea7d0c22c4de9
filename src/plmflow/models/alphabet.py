"""Vocabularies. Every residue is exactly one token; a letter that a vocabulary lacks becomes `<unk>`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Alphabet:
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

ALPHABETS = {"amplify": AMPLIFY, "amplify_32": AMPLIFY_32, "esm2": ESM2}
