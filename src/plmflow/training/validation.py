"""Masked perplexity and accuracy, pooled over a set of proteins."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from plmflow.core.arrow import unpack_strings
from plmflow.core.errors import InputError
from plmflow.core.rng import key_of, random_words
from plmflow.corpus.masking import MASKED_SHARE, REPLACED_SHARE, MaskedBatch, crop_and_mask, random_tokens
from plmflow.models.architectures import Alphabet
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed
from plmflow.training.ranks import ALONE, Rank

# This is not the training setting, since checkpoints trained with any fraction must stay comparable.
MASK_FRACTION = 0.15

_TOKENS_AT_ONCE = 16_384


def fixed_examples(
    sequences: pa.Table, alphabet: Alphabet, max_length: int, seed: int, frame_as_whole: bool = False
) -> MaskedBatch:
    """Crop and mask each protein by its digest, so that every checkpoint sees the same examples."""
    keys = random_words(key_of("validation", seed), sequences["hi"].to_numpy())
    return crop_and_mask(
        sequences["sequence"].combine_chunks(), keys, alphabet, max_length, MASK_FRACTION, frame_as_whole
    )


def validate(
    model: Encoder, sequences: pa.Table, seed: int, device: torch.device, rank: Rank = ALONE, length: int | None = None
) -> dict[str, float]:
    """Validate in fp32, so that the numbers do not depend on the device. Crops are of `length`, or the model's own."""
    return Outcomes(model, sequences, seed, device, rank, length).pooled()


def protein_losses(model: Encoder, sequences: pa.Table, seed: int, device: torch.device) -> pa.Table:
    return Outcomes(model, sequences, seed, device).by_protein()


class Outcomes:
    """A model's loss at each masked token, and whether its guess was right."""

    @torch.no_grad()
    def __init__(
        self,
        model: Encoder,
        sequences: pa.Table,
        seed: int,
        device: torch.device,
        rank: Rank = ALONE,
        length: int | None = None,
    ) -> None:
        self._sequences, self._alphabet = sequences, model.alphabet
        self._length, self._is_whole = length or model.config.max_length, bool(model.config.frame_as_whole)
        self._examples = fixed_examples(sequences, model.alphabet, self._length, seed, self._is_whole)
        self._losses, self._correct = [np.empty(0)], [np.empty(0, bool)]
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        for logits, targets in _predictions(model, self._examples, device, rank):
            is_correct = logits.argmax(dim=-1) == targets
            totals[0] += cross_entropy(logits.double(), targets, reduction="sum")
            totals[1] += is_correct.sum()
            self._losses.append(cross_entropy(logits.double(), targets, reduction="none").cpu().numpy())
            self._correct.append(is_correct.cpu().numpy())
        self._totals: list[float] = rank.sum(totals).tolist()

    def pooled(self) -> dict[str, float]:
        (loss, correct), count = self._totals, len(self._examples.targets)
        if not count:
            raise InputError("the validation set", "it is too small for any residue to be masked", "Add proteins.")
        return {
            "perplexity": math.exp(loss / count),
            "accuracy": correct / count,
            "baseline": context_free_perplexity(self._examples, self._alphabet, self._is_whole),
            "proteins": len(self._sequences),
            "masked_tokens": count,
            "max_length": self._length,
            **({"frame_as_whole": True} if self._is_whole else {}),
        }

    def by_protein(self) -> pa.Table:
        """Return `hi`, `lo`, the summed `loss`, `masked_tokens` and `correct`. This needs a single rank."""
        sequences, examples = self._sequences, self._examples
        shortest_first = np.argsort(np.diff(unpack_strings(sequences["sequence"].combine_chunks())[1]), kind="stable")
        rows = shortest_first[np.searchsorted(examples.offsets, examples.selected, side="right") - 1]
        columns = {
            "loss": np.bincount(rows, np.concatenate(self._losses), len(sequences)),
            "masked_tokens": np.bincount(rows, minlength=len(sequences)),
            "correct": np.bincount(rows[np.concatenate(self._correct)], minlength=len(sequences)),
        }
        return pa.table({"hi": sequences["hi"], "lo": sequences["lo"], **columns})


def _predictions(
    model: Encoder, examples: MaskedBatch, device: torch.device, rank: Rank = ALONE
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the logits and the targets at the selected tokens, for each of this rank's batches."""
    model = model.to(device)
    pieces = rank.world_size * -(-len(examples.tokens) // (_TOKENS_AT_ONCE * rank.world_size))
    for batch in examples.split(pieces)[rank.number :: rank.world_size]:
        if len(batch.targets):
            selected, targets = (torch.from_numpy(array).to(device) for array in (batch.selected, batch.targets))
            yield model(Packed.of(batch.tokens, batch.offsets, device), selected, Kernels()), targets


def context_free_perplexity(examples: MaskedBatch, alphabet: Alphabet, frame_as_whole: bool = False) -> float:
    """Return the perplexity of the best model that sees only the token at its own position.

    It applies Bayes' rule to the masking scheme and to the very residues that are asked for. A fifth of them
    are not hidden, so it beats plain residue frequencies; a model has learnt context only if it beats this.
    """
    size, choices = len(alphabet), random_tokens(alphabet, frame_as_whole)
    shown_given_true = np.eye(size) * (1 - MASKED_SHARE - REPLACED_SHARE)
    shown_given_true[:, choices] += REPLACED_SHARE / len(choices)
    shown_given_true[:, alphabet.mask] += MASKED_SHARE
    joint = np.bincount(examples.targets, minlength=size)[:, None] * shown_given_true
    true_given_shown = joint / joint.sum(axis=0).clip(min=np.finfo(float).tiny)
    return math.exp(-np.log(true_given_shown[examples.targets, examples.tokens[examples.selected]]).mean())
