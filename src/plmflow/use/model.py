"""The object that `plmflow.load` returns."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from plmflow.benchmarks.embedding import Embedder
from plmflow.benchmarks.inference import MaskedMarginals, load_for_inference
from plmflow.benchmarks.mutants import Mutant, as_table
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.models.checkpoint import require_head
from plmflow.sources.records import normalise
from plmflow.training.device import with_any_gpu
from plmflow.use.names import find_model


class Model:
    """A checkpoint, on a GPU if there is one."""

    def __init__(self, name: str | Path) -> None:
        # The program that calls us keeps the number of threads that it has given torch.
        allocation = with_any_gpu(Allocation(threads=torch.get_num_threads()))
        self._encoder = load_for_inference(find_model(str(name)), allocation, needs_head=False)

    def embed(self, sequences: Iterable[str]) -> NDArray[np.float32]:
        """Return a row for each protein: the mean over its residues, after the final norm, as `plmflow embed` does."""
        listed = [sequences] if isinstance(sequences, str) else sequences
        return Embedder(self._encoder).means([_protein(text, f"sequences[{n}]") for n, text in enumerate(listed)])

    def score(self, sequence: str, mutants: Iterable[str]) -> NDArray[np.float64]:
        """Return a score for each mutant, such as `A14D` or `p.Ala14Asp`, as `plmflow score` does."""
        protein, listed = _protein(sequence, "sequence"), [mutants] if isinstance(mutants, str) else mutants
        alphabet = self._encoder.alphabet
        parsed = [Mutant.parse(text, f"mutants[{n}]", protein, alphabet=alphabet) for n, text in enumerate(listed)]
        require_head(self._encoder)
        return MaskedMarginals(self._encoder).score(protein, as_table(parsed))


def _protein(text: str, place: str) -> str:
    try:
        return normalise(str(text))
    except ValueError as error:
        raise InputError(place, f"it {error}", "Correct it.") from None
