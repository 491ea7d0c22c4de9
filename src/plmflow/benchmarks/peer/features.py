"""What the head sees of a split: vectors that were computed once, or that the encoder computes as it learns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import torch
from torch import Tensor

from plmflow.benchmarks.inference import by_protein, device_of, embed_each, pack, tokenise
from plmflow.benchmarks.peer.tasks import ProbeSettings, Task
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed

_NON_STANDARD = re.compile(r"[^ACDEFGHIKLMNPQRSTVWY]")


@dataclass(frozen=True)
class Batch:
    """A row for each example, or for each residue."""

    features: Tensor
    targets: Tensor
    lengths: list[int]
    """Each protein's rows, in a task with a label for each residue."""


def residue_vectors(model: Encoder, packed: Packed, pooled: bool) -> list[Tensor]:
    """After the final norm, without the start and end tokens."""
    proteins = [vectors[1:-1] for vectors in by_protein(packed, model.embeddings(packed))]
    return [vectors.mean(dim=0) for vectors in proteins] if pooled else proteins


class Split:
    """Runs the encoder for each batch."""

    def __init__(self, task: Task, settings: ProbeSettings, examples: pa.Table) -> None:
        self._task, self._settings = task, settings
        # As TorchDrug reads them.
        self._proteins = [[_NON_STANDARD.sub("G", text) for text in pair] for pair in examples["proteins"].to_pylist()]
        self._targets = examples["target"].to_pylist()

    def __len__(self) -> int:
        return len(self._targets)

    def batch(self, model: Encoder, rows: Tensor, generator: torch.Generator) -> Batch:
        chosen = rows.tolist()
        sequences = [sequence for row in chosen for sequence in self._proteins[row]]
        windows = [self._window(len(sequence), generator) for sequence in sequences]
        tokens = [tokenise(text[window], model.alphabet) for text, window in zip(sequences, windows, strict=True)]
        vectors = residue_vectors(model, pack(model, tokens), pooled=not self._task.is_per_residue)
        return self._join(vectors, chosen, windows, device_of(model))

    def _window(self, length: int, generator: torch.Generator) -> slice:
        spare = length - self._settings.truncation if self._settings.random_window else 0
        start = int(torch.randint(spare + 1, (), generator=generator)) if spare > 0 else 0
        return slice(start, start + self._settings.truncation)

    def _join(self, vectors: list[Tensor], rows: Sequence[int], windows: list[slice], device: torch.device) -> Batch:
        if not self._task.is_per_residue:
            targets = torch.tensor([self._targets[row] for row in rows], device=device)
            return Batch(torch.stack(vectors).view(len(rows), -1).to(device), targets, [])
        labels = [self._targets[row][window] for row, window in zip(rows, windows, strict=True)]
        return Batch(torch.cat(vectors).to(device), torch.tensor([*chain(*labels)], device=device), [*map(len, labels)])


class FrozenSplit(Split):
    """Runs the encoder once."""

    def __init__(self, task: Task, settings: ProbeSettings, examples: pa.Table, model: Encoder, label: str) -> None:
        super().__init__(task, settings, examples)
        sequences = [sequence[: settings.truncation] for proteins in self._proteins for sequence in proteins]
        pooled = not task.is_per_residue
        self._vectors = embed_each(model, sequences, lambda packed: residue_vectors(model, packed, pooled), label)
        self._whole = self._join(self._vectors, range(len(self)), [], device_of(model)) if pooled else None

    def batch(self, model: Encoder, rows: Tensor, generator: torch.Generator) -> Batch:
        if self._whole:
            return Batch(self._whole.features[rows], self._whole.targets[rows], [])
        chosen = rows.tolist()
        windows = [slice(self._settings.truncation)] * len(chosen)
        return self._join([self._vectors[row] for row in chosen], chosen, windows, device_of(model))
