"""Running a model over many proteins, unpadded: for their embeddings, or for the masked marginals of their mutants.

In fp32, the numbers do not depend on the device.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmflow.benchmarks.mutants import substitutions_of
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices, offsets_of
from plmflow.core.errors import InputError
from plmflow.core.messages import Progress
from plmflow.core.values import Precision
from plmflow.models.architectures import Alphabet
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed
from plmflow.training.device import claim_device, describe, has_bf16
from plmflow.training.fast_path import half_precision_kernels
from plmflow.training.ranks import ALONE

_GPU_TOKENS = 32_768
# A CPU is fastest when a batch's hidden states stay in its cache: this many numbers for each thread.
_CPU_NUMBERS = 320_000


def load_for_inference(
    checkpoint: Path,
    allocation: Allocation,
    precision: Precision = "fp32",
    length: int | None = None,
    frame_as_whole: bool = False,
    needs_head: bool = True,
) -> Encoder:
    """Load a model onto the job's device. `length` and `frame_as_whole` stand in for its own settings."""
    device = claim_device(allocation)
    model = load_checkpoint(checkpoint, needs_head).cropping(length, frame_as_whole or None)
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise InputError(checkpoint, "some of its weights are not finite", "Evaluate an earlier checkpoint.")
    if precision == "bf16":
        if device.type == "cuda" and not has_bf16(device):
            raise InputError(describe(device), "this GPU has no bf16", "Set the precision to fp32.")
        model.kernels = half_precision_kernels(model, device, ALONE)
    return model.to(device).requires_grad_(False)


def device_of(model: Encoder) -> torch.device:
    return model.frequencies.device


def max_residues(model: Encoder) -> int:
    return model.config.max_length - 2


def tokens_at_once(model: Encoder) -> int:
    is_gpu = device_of(model).type == "cuda"
    return _GPU_TOKENS if is_gpu else _CPU_NUMBERS * torch.get_num_threads() // model.config.width


def tokenise(sequence: str, alphabet: Alphabet) -> Indices:
    """Return the tokens with the start and end tokens, so that residue p, counted from 1, is token p."""
    residues = alphabet.by_byte[np.frombuffer(sequence.encode("ascii", "replace"), np.uint8)]
    return np.concatenate([[alphabet.start], residues, [alphabet.end]])


def pack(model: Encoder, proteins: Sequence[Indices]) -> Packed:
    lengths = np.array([len(tokens) for tokens in proteins])
    return Packed.of(np.concatenate(proteins), offsets_of(lengths), device_of(model))


def by_protein(packed: Packed, vectors: Tensor) -> list[Tensor]:
    return list(vectors.split([length for count, length in packed.runs for _ in range(count)]))


@torch.no_grad()
def embed_each(
    model: Encoder, sequences: Sequence[str], embed: Callable[[Packed], Sequence[Tensor]], label: str
) -> list[Tensor]:
    """Return what `embed` gives for each sequence, moved to the CPU. A repeated sequence is run only once."""
    distinct = sorted(set(sequences), key=lambda sequence: (len(sequence), sequence))
    vectors: dict[str, Tensor] = {}
    progress, done = Progress(label, sum(map(len, distinct))), 0
    for batch in batches_of(distinct, tokens_at_once(model)):
        packed = pack(model, [tokenise(sequence, model.alphabet) for sequence in batch])
        vectors.update(zip(batch, (vector.cpu() for vector in embed(packed)), strict=True))
        progress.update(done := done + sum(map(len, batch)))
    return [vectors[sequence] for sequence in sequences]


def batches_of(sequences: Sequence[str], most_tokens: int) -> Iterator[list[str]]:
    batch: list[str] = []
    tokens = 0
    for sequence in sequences:
        if batch and tokens + len(sequence) + 2 > most_tokens:
            yield batch
            batch, tokens = [], 0
        batch.append(sequence)
        tokens += len(sequence) + 2
    if batch:
        yield batch


class MaskedMarginals:
    """Scores mutants with one pass for each mutated position, which every assay of that protein shares."""

    def __init__(self, model: Encoder) -> None:
        self._model = model
        self._logits: dict[str, dict[int, NDArray[np.float32]]] = defaultdict(dict)

    def score(self, sequence: str, mutants: pa.Table, first_position: int = 1) -> NDArray[np.float64]:
        """Score each mutant as the sum of its substitutions' scores, each taken in the wild type's context."""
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
            if model.config.frame_as_whole:
                windows[offsets[:-1]], windows[offsets[1:] - 1] = model.alphabet.start, model.alphabet.end
            masked = offsets[:-1] + batch - starts
            windows[masked] = model.alphabet.mask
            logits = model(Packed.of(windows, offsets, device), torch.from_numpy(masked).to(device))
            known.update(zip(batch.tolist(), logits.cpu().numpy(), strict=True))
            progress.update(first + len(batch))
