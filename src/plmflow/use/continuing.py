"""Choosing the validation set and the settings of a study that continues a published model on one file."""

import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from plmflow.core.allocation import Allocation
from plmflow.core.arrow import residues_in
from plmflow.core.digest import in_digest_order
from plmflow.core.errors import InputError
from plmflow.homology.mmseqs import Mmseqs
from plmflow.models.config import ModelConfig
from plmflow.sources.reader import SourceReader

log = logging.getLogger(__name__)

EVALUE, SENSITIVITY = 1e-3, 6.0

_SAMPLE, _FEWEST, _MOST_HELD_OUT = 20_000, 20, 1000
_IDENTITIES, _MOST_LOST = (0.5, 0.7, 0.9), 1 / 3
_PASSES = 3
_FEWEST_STEPS, _USUAL_STEPS = 20, 1000
_BATCH_TOKENS, _BATCH_FOR_THE_FULL_RATE = (4096, 262_144), 32_768


@dataclass(frozen=True)
class Proteins:
    path: Path
    records: int
    residues: int
    sample: pa.Array
    """A random sample of the distinct sequences, in random order. The file's own order does not change it."""

    @classmethod
    def read(cls, path: Path) -> "Proteins":
        records = residues = 0
        sample = pa.array([], pa.large_string())
        for batch in SourceReader([path]):
            sequences = batch["sequence"].cast(pa.large_string())
            records, residues = records + len(batch), residues + residues_in(sequences)
            sample = in_digest_order(pa.concat_arrays([sample, sequences]))["sequence"][:_SAMPLE].combine_chunks()
        return cls(path, records, residues, sample)

    def held_out(self) -> pa.Array:
        """Return a twentieth of the proteins, or up to a tenth of a small file's."""
        if (count := len(self.sample)) < _FEWEST:
            cause = f"it has {count} distinct proteins, which is too few to both train and validate on"
            raise InputError(self.path, cause, f"Give at least {_FEWEST}, and better thousands.")
        return self.sample[: min(_MOST_HELD_OUT, max(count // 20, min(50, count // 10)))]

    def identity_for(self, held_out: pa.Array, allocation: Allocation) -> tuple[float, float]:
        """Return the lowest identity whose relatives can be spared from training, and the share that they are."""
        closest = np.zeros(len(self.sample))
        for hits in Mmseqs(EVALUE, self.records, SENSITIVITY).search(held_out, self.sample, allocation):
            np.maximum.at(closest, hits["target"].to_numpy(), hits["identity"].to_numpy())
        for identity in _IDENTITIES:
            if (lost := float(np.mean(closest >= identity))) <= _MOST_LOST:
                return identity, lost
        cause = (
            f"{lost:.0%} of its proteins are 90% identical to one that would be held out, so no gain could be trusted"
        )
        raise InputError(self.path, cause, "Add more distant homologs, or give --validation a file of such proteins.")


def training_for(model: ModelConfig, tokens_in_a_pass: float, most_tokens: float) -> dict[str, float]:
    """Choose a run that is gentle enough for trained weights: a low rate, a few passes, and a long decay."""
    tokens = min(_PASSES * tokens_in_a_pass, most_tokens)
    batch = int(np.clip(2 ** round(math.log2(tokens / _USUAL_STEPS)), *_BATCH_TOKENS))
    steps = max(_FEWEST_STEPS, round(tokens / batch))
    # Both published families were pretrained at about 4e-4. A wider model is upset by a lower rate.
    rate = 1e-4 if model.width <= 640 else 5e-5
    # The noise of a small batch would otherwise undo about as much as the model learns.
    rate *= min(1, batch / _BATCH_FOR_THE_FULL_RATE) ** 0.5
    return {
        "steps": steps,
        "warmup_steps": steps // 10,
        "decay_steps": steps // 2,
        "batch_tokens": batch,
        "learning_rate": float(f"{rate:.1e}"),
    }
