"""What a model's training could draw, stated so that a relative's past tells whether it is among that."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, partial

from plmflow.corpus.plan import BuildCorpus
from plmflow.corpus.record_weights import NeedsDetail, weight_of
from plmflow.methods.base import History, Term
from plmflow.training.plan import Stable

log = logging.getLogger(__name__)

# This says whether each release held a record, oldest first.
Presence = tuple[bool, ...]

_IS_MEMBER: dict[str, Callable[[Presence], bool]] = {
    "release": lambda held: held[-1],
    "added": lambda held: held[-1] and not any(held[-2:-1]),
    "forget": lambda held: not held[-1] and any(held[-2:-1]),
    "novel": lambda held: held[-1] and not any(held[:-1]),
    "union": any,
    "replay": any,
}


@dataclass(frozen=True)
class Draw:
    """A set of the ledger as of a release, which is given by its index, or else a dataset."""

    position: int
    set_name: str
    has_weight: Callable[[Presence], bool] | None = None
    """Tells whether a record is ever drawn, for a term with record weights of its own."""
    filters: str | None = None
    """The key of its filters."""
    dataset: str | None = None

    def last_sighting(self, positions: Collection[int]) -> int | None:
        """If the set holds a record that was in these releases, return the last of them that the set knows of."""
        held = tuple(position in positions for position in range(self.position + (self.set_name != "replay")))
        if _IS_MEMBER[self.set_name](held) and (not self.has_weight or self.has_weight(held)):
            return len(held) - 1 - held[::-1].index(True)
        return None


def draws_behind(run: Stable, is_trained: bool) -> list[Draw]:
    """List a run's draws, oldest first. Unless `is_trained`, placeholders stand for what a search will choose."""
    return list(dict(pair for job in _lineage(run) for pair in _draws_of(job, is_trained)).values())


def _draws_of(job: Stable, is_trained: bool) -> Iterator[tuple[object, Draw]]:
    terms = (job.objective.resolved() if is_trained else job.objective.planned).terms()
    for index, corpus in job.corpora.items():
        assert isinstance(corpus, BuildCorpus)
        component, term = terms[index]
        if _teaches(term):
            mix = job.mixes.get(index, [])
            has_weight = partial(_has_weight, term.record_weight, component.source) if term.record_weight else None
            if round(sum(share for _, share in mix), 9) < 1:
                yield (corpus.key, index), _draw_from(corpus, has_weight)
            yield from ((dataset.key, _draw_from(dataset, None)) for dataset, _ in mix)


def _draw_from(corpus: BuildCorpus, has_weight: Callable[[Presence], bool] | None) -> Draw:
    dataset = corpus.source if corpus.is_of_a_dataset else None
    return Draw(len(corpus.layer.history) - 1, corpus.set_name, has_weight, corpus.filters_key, dataset)


def _lineage(run: Stable) -> list[Stable]:
    return [*_lineage(run.parent), run] if run.parent else [run]


def _teaches(term: Term) -> bool:
    """Tell whether a term teaches its set. A subtracted loss unlearns, as does a method's own on the forget set."""
    return term.weight > 0 and not (term.loss and term.draws_from == "forget")


def _has_weight(weigh: Callable[[History], float], source: str, present: Presence) -> bool:
    try:
        return weight_of(weigh, source, present) > 0
    except NeedsDetail as detail:
        _warn_once(source, str(detail))
        return True


@cache
def _warn_once(source: str, detail: str) -> None:
    log.warning(
        "%s weighs records by %s. Exposure counts them as drawable even where that weight is 0.", source, detail
    )
