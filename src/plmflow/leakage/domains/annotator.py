"""From proteins to domain calls: the encoder, the head, then the decoder. All in fp32, on any device."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from plmflow.core.arrow import Floats
from plmflow.core.iterables import gathered
from plmflow.leakage.domains.decoder import Call, candidate_families, decode
from plmflow.leakage.domains.embedding import embed
from plmflow.leakage.domains.head import StoredHead
from plmflow.leakage.domains.states import classes_of
from plmflow.models.kernels import Kernels
from plmflow.models.packing import to_device

_RESIDUES_AT_ONCE = 4096


@dataclass(frozen=True)
class Reading:
    calls: list[Call]
    features: Tensor


class Annotator:
    def __init__(self, head_folder: Path, device: torch.device) -> None:
        stored = StoredHead.load(head_folder)
        self.families = stored.families
        self.transitions = stored.transitions
        self._device = device
        self.encoder = stored.encoder.to(device)
        self._head = stored.head.to(device).requires_grad_(False)

    def read(self, sequences: Iterable[str]) -> Iterator[Reading]:
        """One for each protein, in order."""
        for features in self.features(sequences):
            yield Reading(decode(*self.emissions(features), self.transitions), features)

    def features(self, sequences: Iterable[str]) -> Iterator[Tensor]:
        for batch in gathered(sequences, len, _RESIDUES_AT_ONCE):
            whole = np.ones(len(batch), bool)
            embeddings = embed(self.encoder, pa.array(batch), whole, whole, Kernels())
            yield from self._head.features(embeddings).split(list(map(len, batch)))

    def emissions(self, features: Tensor) -> tuple[Floats, np.typing.NDArray[np.int64]]:
        """The probabilities among none and the candidate families, and those families."""
        families = candidate_families(self._head.best_classes(features).cpu().numpy())
        logits = self._head.logits_of(features, to_device(classes_of(families), self._device))
        return logits.double().softmax(-1).cpu().numpy(), families

    def probabilities(self, reading: Reading, families: Sequence[int]) -> Floats:
        """The head's own, before decoding: a row for none, then one for each family's three classes together."""
        classes = to_device(classes_of(np.array(families, np.int64)), self._device)
        each = self._head.probabilities_of(reading.features, classes).double().cpu().numpy().T
        return np.vstack([each[:1], each[1:].reshape(len(families), 3, each.shape[1]).sum(axis=1)])
