"""What the jobs `stable` and `decay` do. A job whose run is finished never imports torch."""

import logging
from dataclasses import replace

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.corpus.manifest import Corpus
from plmflow.methods.config import Objective
from plmflow.models.files import read_config
from plmflow.training.config import TrainingStudy
from plmflow.training.launch import train
from plmflow.training.plan import Stable
from plmflow.training.run import LossTerm, Run, without_empty
from plmflow.training.stopping import Diverged

log = logging.getLogger(__name__)


def train_phase(job: Stable, study: TrainingStudy, allocation: Allocation) -> None:
    """Train one phase of a task. A finalist of the search that diverges merely drops out of the search."""
    try:
        if job.parent and job.parent.receipt().get("diverged"):
            raise Diverged.at(job.parent.label, "the loss is", None)
        _train(job, study, allocation)
    except Diverged:
        if not (job.objective.chooser and job.objective.chooser.may_diverge):
            raise
        job.write_receipt(diverged=True)


def _train(job: Stable, study: TrainingStudy, allocation: Allocation) -> None:
    wanted = run_of(job)
    job.note_run(wanted.folder, wanted.steps, wanted.description() | {"searched": bool(job.objective.chooser)})
    if wanted.is_finished:
        log.info("%s is already trained, so there is nothing to do", wanted.folder)
    else:
        train(wanted, allocation, (job.proteins.folder(), study.config.validation.seed))
    corpora = [
        {
            "set": term.name,
            "year": job.label,
            "weight": term.weight,
            "sequences": term.corpus.rows,
            "digest": term.corpus.digest,
        }
        for term in wanted.terms
    ]
    tools = {name: version for corpus in job.corpora.values() for name, version in corpus.receipt()["tools"].items()}
    job.write_receipt(folder=wanted.folder, corpora=corpora, tools=tools)


def run_of(job: Stable) -> Run:
    objective, terms = job.objective.resolved(), []
    if _sets_of(objective) != _sets_of(job.objective.planned):
        place = " and ".join(component.source for component in objective.method_config.components)
        raise InputError(place, "its sets depend on a searched hyperparameter", "Search only weights and losses.")
    for index, (_, term) in enumerate(objective.terms()):
        if term.weight:
            corpus = job.corpora[index]
            terms.append(LossTerm(Corpus.open(corpus.folder()), term.weight, corpus.set_name, index))
    phase = job.phase
    initial = job.initial.folder() if job.initial else None
    if initial:
        phase = replace(phase, model=read_config(initial).model_copy(update={"max_length": phase.model.max_length}))
    parent = job.parent.folder() if job.parent else None
    return Run(paths.RUNS, phase, without_empty(terms, f"the task of {job.label}"), parent, initial, objective)


def _sets_of(objective: Objective) -> list[tuple[str, bool]]:
    return [(term.draws_from, term.record_weight is None) for _, term in objective.terms()]
