"""A frozen encoder's vectors for the residues of whole proteins."""

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmflow.core.arrow import offsets_of, unpack_strings
from plmflow.leakage.domains.augmentation import WINDOW
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed, to_device

Flags = NDArray[np.bool_]


@torch.no_grad()
def embed(
    encoder: Encoder, sequences: pa.Array, has_start: Flags, has_end: Flags, kernels: Kernels, multiple: int = 1
) -> Tensor:
    """A row for each residue, after the final norm. The flags say which proteins get which special tokens."""
    residues, residue_offsets = unpack_strings(sequences)
    offsets = offsets_of(np.diff(residue_offsets) + has_start + has_end)
    alphabet = encoder.alphabet
    places = np.arange(len(residues)) + np.repeat(
        offsets[:-1] + has_start - residue_offsets[:-1], np.diff(residue_offsets)
    )
    tokens = np.empty(offsets[-1], np.int64)
    tokens[places] = alphabet.by_byte[residues]
    tokens[offsets[:-1][has_start]], tokens[offsets[1:][has_end] - 1] = alphabet.start, alphabet.end
    device = encoder.frequencies.device
    packed = Packed.filled(tokens, offsets, device, multiple, WINDOW + 2)
    # Nearly every token is wanted, so the last block is run whole, as the others are.
    return encoder.embeddings(packed, kernels=kernels)[to_device(places, device)]
