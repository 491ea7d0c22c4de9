"""What a run reads: its terms' corpora, and each step's batches, made a few steps ahead. None of it needs torch."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pyarrow.compute as pc

from plmflow.core.errors import InputError
from plmflow.corpus.manifest import Corpus
from plmflow.corpus.masking import MaskedBatch, crop_and_mask
from plmflow.corpus.stream import CorpusStream, MixedStream
from plmflow.methods.config import Objective
from plmflow.models.config import CheckpointConfig
from plmflow.training.plan import Stable, name_of
from plmflow.training.run import LossTerm, Run, without_empty

_STEPS_AHEAD = 4
_LENGTH_SAMPLE = 16_384


def terms_of(job: Stable) -> list[LossTerm]:
    objective, terms = job.objective.resolved(), []
    if _sets_of(objective) != _sets_of(job.objective.planned):
        place = " and ".join(component.source for component in objective.method_config.components)
        raise InputError(place, "its sets depend on a searched hyperparameter", "Search only weights and losses.")
    for index, (_, term) in enumerate(objective.terms()):
        if term.weight:
            corpus = job.corpora[index]
            mix = [(Corpus.open(other.folder()), share) for other, share in job.mixes.get(index, [])]
            terms.append(LossTerm(Corpus.open(corpus.folder()), term.weight, name_of(term, corpus), index, mix))
    return without_empty(terms, f"the task of {job.label}")


def _sets_of(objective: Objective) -> list[tuple[str, bool]]:
    return [(term.draws_from, term.record_weight is None) for _, term in objective.terms()]


def stream_of(term: LossTerm, seed: int) -> CorpusStream | MixedStream:
    return MixedStream(term.corpus, term.mix, seed, term.index or 0) if term.mix else CorpusStream(term.corpus, seed)


def batch_size_of(run: Run) -> int:
    """Turn a size in tokens into a count of sequences, by the first term's mean length. No seed changes it."""
    settings = run.phase.training
    if not settings.batch_tokens:
        return settings.batch_size
    sample, _ = stream_of(run.terms[0], seed=0).draw(0, _LENGTH_SAMPLE)
    lengths = np.minimum(pc.binary_length(sample).to_numpy() + 2, run.phase.model.max_length)
    return max(1, round(settings.batch_tokens / float(lengths.mean())))


def term_sizes(run: Run) -> list[int]:
    """Divide a shared batch among the terms by weight, which gives the least noisy gradient. Each gets at least one."""
    size = batch_size_of(run)
    weights = np.abs([term.weight for term in run.terms])
    if not run.objective.method_config.compute_matched:
        return [size] * len(weights)
    spare = max(0, size - len(weights))
    return [1 + int(share) for share in np.diff(np.round(spare * weights.cumsum() / weights.sum()), prepend=0)]


def batches_from(run: Run, first_step: int) -> Iterator[list[MaskedBatch]]:
    """Yield, for each step that is left, the global batch of each term."""
    sizes, model = term_sizes(run), run.phase.model
    streams = [stream_of(term, run.phase.seed) for term in run.terms]
    how = (
        CheckpointConfig.of(model).alphabet,
        model.max_length,
        run.phase.training.mask_fraction,
        bool(model.frame_as_whole),
    )

    def make(step: int) -> list[MaskedBatch]:
        drawn = (stream.draw(step * size, size) for stream, size in zip(streams, sizes, strict=True))
        return [crop_and_mask(sequences, keys, *how) for sequences, keys in drawn]

    with ThreadPoolExecutor(1) as reader:
        steps = range(first_step, run.phase.steps.stop)
        ahead = deque(reader.submit(make, step) for step in steps[:_STEPS_AHEAD])
        for step in steps:
            if step + _STEPS_AHEAD in steps:
                ahead.append(reader.submit(make, step + _STEPS_AHEAD))
            yield ahead.popleft().result()


def proteins_from(run: Run) -> Iterator[tuple[LossTerm, int, str]]:
    """Yield without end what the run reads: the term, the source within it (0 is its own corpus) and the sequence.

    A step's proteins have no order. They come shuffled, so that a part of a step is a fair sample too.
    """
    sizes, streams = term_sizes(run), [stream_of(term, run.phase.seed) for term in run.terms]
    for step in count(run.steps.start):
        drawn: list[tuple[int, LossTerm, int, str]] = []
        for term, stream, size in zip(run.terms, streams, sizes, strict=True):
            sequences, keys = stream.draw(step * size, size)
            sources = stream.sources(step * size, size) if isinstance(stream, MixedStream) else [0] * size
            drawn += zip(keys.tolist(), [term] * size, sources, sequences.to_pylist(), strict=True)
        yield from (row[1:] for row in sorted(drawn, key=lambda row: row[0]))
