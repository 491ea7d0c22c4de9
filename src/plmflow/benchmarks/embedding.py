"""The vectors of proteins of any length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmflow.benchmarks.inference import batches_of, by_protein, max_residues, pack, tokenise, tokens_at_once
from plmflow.core.errors import InputError
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Embedder:
    model: Encoder
    layer: int = -1
    """The entry of `transformers`' `hidden_states`: 0 is the embedded tokens, and the last has had the final norm."""

    def __post_init__(self) -> None:
        if not -(layers := self.model.config.layers) - 1 <= self.layer <= layers:
            remedy = f"Give 0 for the embedded tokens, or a block from 1 to {layers}."
            raise InputError("--layer", f"the model has no layer {self.layer}", remedy)

    def windows(self, sequence: str) -> list[str]:
        """Cut a protein into the fewest pieces, of equal length, that fit the model's context."""
        count = -(-len(sequence) // max_residues(self.model))
        return [sequence[a:b] for a, b in pairwise(len(sequence) * cut // count for cut in range(count + 1))]

    def means(self, sequences: Sequence[str]) -> Vectors:
        """Return each protein's mean over its residues. A repeated sequence is run only once."""
        windows = {sequence: self.windows(sequence) for sequence in sequences}
        distinct = sorted({window for pieces in windows.values() for window in pieces}, key=lambda of: (len(of), of))
        sums: dict[str, Vectors] = {}
        for batch, vectors in self._run(distinct):
            sums.update(zip(batch, torch.stack([of.sum(0) for of in vectors]).cpu().numpy(), strict=True))
        means = [sum(sums[window] for window in windows[sequence]) / len(sequence) for sequence in sequences]
        return np.array(means, np.float32).reshape(len(sequences), self.model.config.width)

    def residues(self, sequences: Sequence[str]) -> Vectors:
        """Return the vectors of all the proteins' residues, one protein after another."""
        windows = [window for sequence in sequences for window in self.windows(sequence)]
        return np.concatenate([torch.cat(vectors).cpu().numpy() for _, vectors in self._run(windows)])

    def _run(self, windows: Sequence[str]) -> Iterator[tuple[list[str], list[Tensor]]]:
        for batch in batches_of(windows, tokens_at_once(self.model)):
            packed = pack(self.model, [tokenise(window, self.model.alphabet) for window in batch])
            yield batch, [vectors[1:-1] for vectors in by_protein(packed, self._states(packed))]

    @torch.no_grad()
    def _states(self, packed: Packed) -> Tensor:
        layers = self.model.config.layers
        if (block := self.layer % (layers + 1)) == layers:
            return self.model.embeddings(packed).float()
        return next(islice(self.model.hidden_states(packed), block, None)).float()
