"""Masked marginals (Meier et al., 2021): how much likelier the model finds a new residue than the wild type's."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from plmflow.benchmarks.inference import device_of, tokenise, tokens_at_once
from plmflow.benchmarks.mutants import substitutions_of
from plmflow.core.arrow import Indices
from plmflow.core.messages import Progress
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed


class MaskedMarginals:
    """One pass for each mutated position, shared by every mutant and every assay of that protein."""

    def __init__(self, model: Encoder) -> None:
        self._model = model
        self._logits: dict[str, dict[int, NDArray[np.float32]]] = defaultdict(dict)

    def score(self, sequence: str, mutants: pa.Table, first_position: int = 1) -> NDArray[np.float64]:
        """A multi-mutant's score is the sum of its substitutions', each in the wild type's context."""
        rows, positions, letters = substitutions_of(mutants)
        if not len(rows):
            return np.zeros(len(mutants))
        tokens = tokenise(sequence, self._model.alphabet)
        known = self._logits[sequence]
        sites, site_of = np.unique(positions - first_position + 1, return_inverse=True)
        self._add_logits(tokens, np.setdiff1d(sites, np.fromiter(known, np.int64)), known)
        logits = np.array([known[site] for site in sites], np.float64)
        # The softmax's denominator cancels.
        gains = logits[site_of, self._model.alphabet.by_byte[letters]] - logits[site_of, tokens[sites][site_of]]
        return np.bincount(rows, gains, len(mutants)).astype(np.float64)

    @torch.no_grad()
    def _add_logits(self, tokens: Indices, sites: Indices, known: dict[int, NDArray[np.float32]]) -> None:
        model, device = self._model, device_of(self._model)
        width = min(len(tokens), model.config.max_length)
        at_once = max(1, tokens_at_once(model) // width)
        progress = Progress(f"masking {len(sites)} positions", len(sites))
        for first in range(0, len(sites), at_once):
            batch = sites[first : first + at_once]
            # As in ProteinGym, a window is cut from the tokens, so it may lack the start and end tokens.
            starts = np.clip(batch - width // 2, 0, len(tokens) - width)
            windows = tokens[starts[:, None] + np.arange(width)].ravel()
            offsets = np.arange(len(batch) + 1) * width
            masked = offsets[:-1] + batch - starts
            windows[masked] = model.alphabet.mask
            logits = model(Packed.of(windows, offsets, device), torch.from_numpy(masked).to(device))
            known.update(zip(batch.tolist(), logits.cpu().numpy(), strict=True))
            progress.update(first + len(batch))
