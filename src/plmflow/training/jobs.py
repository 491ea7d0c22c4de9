"""What the jobs `stable` and `decay` do. A job whose run is finished never imports torch."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document
from plmflow.corpus.manifest import Corpus
from plmflow.models.files import expects_whole, read_config
from plmflow.training.batches import term_sizes, terms_of
from plmflow.training.config import TrainingStudy
from plmflow.training.launch import train
from plmflow.training.plan import Stable
from plmflow.training.run import Run, read_manifest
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
        if job.initial and not job.parent and job.phase.training.optimizer == "muon":
            log.warning(
                "Muon will continue %s. If Adam trained that, as it did ESM-2, ESM-C and AMPLIFY, the model may "
                "forget more than with 'training.optimizer: adamw'.",
                job.initial.name,
            )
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
    tools = {name: version for corpus in job.every_corpus() for name, version in corpus.receipt()["tools"].items()}
    job.write_receipt(folder=wanted.folder, corpora=corpora, data=list(_sources(job, wanted)), tools=tools)


def _sources(job: Stable, run: Run) -> Iterator[Document]:
    """Describe each corpus that the whole task draws from, and how many passes it makes over it."""
    for term, size in zip(run.terms, term_sizes(run), strict=True):
        assert term.index is not None
        mix = job.mixes.get(term.index, [])
        for corpus, share in [(job.corpora[term.index], round(1 - sum(share for _, share in mix), 9)), *mix]:
            rows, draws = Corpus.open(corpus.folder()).rows, round(share * size * run.settings.steps)
            counts = {"share": share, "sequences": rows, "draws": draws, "passes": draws / rows}
            about = {name: corpus.receipt().get(name) for name in ("selection", "make_up")}
            yield {"term": term.name, "source": corpus.source, **counts, **about}


def run_of(job: Stable) -> Run:
    parent, initial = (other.folder() if other else None for other in (job.parent, job.initial))
    run, own = Run(paths.RUNS, job.phase, terms_of(job), parent, initial, job.objective.resolved()), job.phase.model
    if not initial:
        return run
    model = read_config(initial).model_copy(update=own.model_dump(include={"max_length", "hidden_dropout"}))
    cut, whole = (
        replace(run, phase=replace(job.phase, model=model.model_copy(update={"frame_as_whole": keep})))
        for keep in (None, True)
    )
    if own.frame_as_whole is not None:
        return whole if own.frame_as_whole else cut
    if parent:
        return whole if read_manifest(parent)["settings"]["model"].get("frame_as_whole") else cut
    # Up to 0.3.0 all crops were cut, and a run that was begun so is not trained again unasked.
    is_begun_cut = cut.folder.exists() and not whole.folder.exists()
    return whole if expects_whole(initial, own.max_length) and not is_begun_cut else cut
