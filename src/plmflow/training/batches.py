"""A run's batches, made a few steps ahead."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.compute as pc

from plmflow.corpus.masking import MaskedBatch, crop_and_mask
from plmflow.corpus.stream import CorpusStream
from plmflow.models.architectures import ARCHITECTURES
from plmflow.training.run import Run

_STEPS_AHEAD = 4
_LENGTH_SAMPLE = 16_384


def batch_size_of(run: Run) -> int:
    """A size in tokens becomes a count of sequences, from the first term's mean length. No seed changes it."""
    settings = run.phase.training
    if not settings.batch_tokens:
        return settings.batch_size
    sample, _ = CorpusStream(run.terms[0].corpus, seed=0).draw(0, _LENGTH_SAMPLE)
    lengths = np.minimum(pc.binary_length(sample).to_numpy() + 2, run.phase.model.max_length)
    return max(1, round(settings.batch_tokens / float(lengths.mean())))


def term_sizes(run: Run) -> list[int]:
    """A shared batch goes to the terms by weight, which gives the least noisy gradient, but gives each at least one."""
    size = batch_size_of(run)
    weights = np.abs([term.weight for term in run.terms])
    if not run.objective.method_config.compute_matched:
        return [size] * len(weights)
    spare = max(0, size - len(weights))
    return [1 + int(share) for share in np.diff(np.round(spare * weights.cumsum() / weights.sum()), prepend=0)]


def batches_from(run: Run, first_step: int) -> Iterator[list[MaskedBatch]]:
    """For each step that is left, the global batch of each term."""
    sizes, model = term_sizes(run), run.phase.model
    streams = [CorpusStream(term.corpus, run.phase.seed) for term in run.terms]
    alphabet = ARCHITECTURES[model.architecture].alphabet
    fraction = run.phase.training.mask_fraction

    def make(step: int) -> list[MaskedBatch]:
        drawn = (stream.draw(step * size, size) for stream, size in zip(streams, sizes, strict=True))
        return [crop_and_mask(sequences, keys, alphabet, model.max_length, fraction) for sequences, keys in drawn]

    with ThreadPoolExecutor(1) as reader:
        steps = range(first_step, run.phase.steps.stop)
        ahead = deque(reader.submit(make, step) for step in steps[:_STEPS_AHEAD])
        for step in steps:
            if step + _STEPS_AHEAD in steps:
                ahead.append(reader.submit(make, step + _STEPS_AHEAD))
            yield ahead.popleft().result()
