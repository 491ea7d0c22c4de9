"""Which sets of the ledger a checkpoint learnt from, in its last task and in all that it continues."""

from functools import partial

from plmflow.corpus.plan import BuildCorpus
from plmflow.exposure.relatives import Draw, Presence
from plmflow.methods.base import History, Term
from plmflow.methods.user_code import blaming_user_code
from plmflow.training.plan import Stable


def draws_behind(run: Stable, is_trained: bool) -> list[Draw]:
    """Oldest first. Unless `is_trained`, no receipt is read, and what a search will choose has placeholders."""
    draws: dict[tuple[str, int], Draw] = {}
    for job in _lineage(run):
        terms = (job.objective.resolved() if is_trained else job.objective.planned).terms()
        for index, corpus in job.corpora.items():
            assert isinstance(corpus, BuildCorpus)
            if _teaches(term := terms[index][1]):
                has_weight = partial(_has_weight, term) if term.record_weight else None
                draws[corpus.key, index] = Draw(len(corpus.layer.history) - 1, corpus.set_name, has_weight)
    return list(draws.values())


def _lineage(run: Stable) -> list[Stable]:
    return [*_lineage(run.parent), run] if run.parent else [run]


def _teaches(term: Term) -> bool:
    """Not a loss that is subtracted, nor one of a method's own on the forget set: both are there to unlearn."""
    return term.weight > 0 and not (term.loss and term.draws_from == "forget")


def _has_weight(term: Term, present: Presence) -> bool:
    assert term.record_weight
    with blaming_user_code():
        return bool(term.record_weight(History(present)) > 0)
