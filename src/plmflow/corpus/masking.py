"""From sequences to masked-language-model examples, as AMPLIFY makes them."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from plmflow.core.arrow import Indices, offsets_of, unpack_strings
from plmflow.core.digest import Words
from plmflow.core.rng import random_fractions, random_words
from plmflow.models.architectures import AMINO_ACIDS, Alphabet

# These are shares of the selected residues. The rest stay as they are.
MASKED_SHARE, REPLACED_SHARE = 0.8, 0.1

_CROP, _SELECTION, _TREATMENT, _REPLACEMENT, _NOISE, _DROPOUT = range(6)


@dataclass(frozen=True)
class MaskedBatch:
    """A batch of masked crops that are laid end to end, shortest first."""

    tokens: Indices
    offsets: Indices
    selected: Indices
    """The places in `tokens` at which the model must predict."""
    targets: Indices
    noise: np.typing.NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    """A random fraction for each target, for a loss that needs one."""
    keys: Words = field(default_factory=lambda: np.empty(0, np.uint64))
    """A random key for each protein, for dropout."""

    def split(self, pieces: int) -> list["MaskedBatch"]:
        """Cut the batch between proteins into about equal numbers of tokens. A piece may be empty."""
        cuts = np.searchsorted(self.offsets, np.arange(pieces + 1) * len(self.tokens) // pieces).tolist()
        return [self.between(first, last) for first, last in pairwise(cuts)]

    def between(self, first: int, last: int) -> "MaskedBatch":
        """Return the proteins from one index up to another."""
        start, stop = self.offsets[first], self.offsets[last]
        within = slice(*np.searchsorted(self.selected, [start, stop]))
        offsets = self.offsets[first : last + 1] - start
        of_targets = self.selected[within] - start, self.targets[within], self.noise[within]
        return MaskedBatch(self.tokens[start:stop], offsets, *of_targets, self.keys[first:last])


def random_tokens(alphabet: Alphabet, frame_as_whole: bool) -> Indices:
    """List the tokens that may replace a residue. AMPLIFY takes any, but ESM-2 has never met a special one there."""
    return alphabet.by_byte[list(AMINO_ACIDS.encode())] if frame_as_whole else np.arange(len(alphabet))


def crop_and_mask(
    sequences: pa.Array,
    keys: Words,
    alphabet: Alphabet,
    max_length: int,
    mask_fraction: float,
    frame_as_whole: bool = False,
) -> MaskedBatch:
    """Crop and mask a batch. Each protein's crop and mask depend on its key alone, and not on the others.

    A crop lacks the start or the end token where it is cut. With `frame_as_whole`, those replace its outermost
    residues, and a random token is always an amino acid.
    """
    residues, residue_offsets = unpack_strings(sequences)
    order = np.argsort(np.diff(residue_offsets), kind="stable")
    keys = keys[order]
    whole_lengths = np.diff(residue_offsets)[order] + 2
    lengths = np.minimum(whole_lengths, max_length)
    crop_starts = (random_fractions(random_words(keys, _CROP), 0) * (whole_lengths - lengths + 1)).astype(np.int64)

    offsets = offsets_of(lengths)
    protein = np.repeat(np.arange(len(keys)), lengths)
    # Positions are counted in the whole protein, where the start token is 0.
    place = np.arange(offsets[-1]) + (crop_starts - offsets[:-1])[protein]
    tokens = alphabet.by_byte[residues.take(residue_offsets[order][protein] + place - 1, mode="clip")]
    is_residue = tokens != alphabet.unknown
    for special, at in (
        (alphabet.start, offsets[:-1][(crop_starts == 0) | frame_as_whole]),
        (alphabet.end, offsets[1:][(crop_starts + lengths == whole_lengths) | frame_as_whole] - 1),
    ):
        tokens[at], is_residue[at] = special, False

    if frame_as_whole:
        # After a start token a model expects methionine, which would be wrong here and soon unlearnt.
        is_residue[offsets[:-1][crop_starts > 0] + 1] = False

    def chance(purpose: int, at: Indices | slice) -> np.typing.NDArray[np.float64]:
        return random_fractions(random_words(keys, purpose)[protein[at]], place[at])

    selected = np.flatnonzero(is_residue & (chance(_SELECTION, slice(None)) < mask_fraction))
    targets = tokens[selected]
    treatment = chance(_TREATMENT, selected)
    choices = random_tokens(alphabet, frame_as_whole)
    replacements = choices[(chance(_REPLACEMENT, selected) * len(choices)).astype(np.int64)]
    tokens[selected] = np.select(
        [treatment < MASKED_SHARE, treatment < MASKED_SHARE + REPLACED_SHARE],
        [alphabet.mask, replacements],
        targets,
    )
    return MaskedBatch(tokens, offsets, selected, targets, chance(_NOISE, selected), random_words(keys, _DROPOUT))
