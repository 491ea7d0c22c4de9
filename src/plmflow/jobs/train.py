"""The rules `stable` and `decay`: one phase of one task."""

from dataclasses import replace

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.corpus.manifest import Corpus
from plmflow.dag.nodes import Stable
from plmflow.dag.study import Study
from plmflow.jobs.launch import train
from plmflow.models.files import read_config
from plmflow.training.run import LossTerm, Run, without_empty


def run(job: Stable, study: Study, allocation: Allocation) -> None:
    every_term = [LossTerm(Corpus.open(corpus.folder()), weight, corpus.set_name) for corpus, weight in job.terms]
    terms = without_empty(every_term, f"the task of {job.label}")
    phase, initial = job.phase, job.initial.folder() if job.initial else None
    if initial:
        phase = replace(phase, model=read_config(initial).model_copy(update={"max_length": phase.model.max_length}))
    wanted = Run(paths.RUNS, phase, terms, job.parent.folder() if job.parent else None, initial)
    if not wanted.is_finished:
        train(wanted, allocation, (job.proteins.folder(), study.config.validation.seed))
    corpora = [
        {
            "set": term.name,
            "year": job.label,
            "weight": term.weight,
            "sequences": term.corpus.rows,
            "digest": term.corpus.digest,
        }
        for term in terms
    ]
    tools = {name: version for corpus, _ in job.terms for name, version in corpus.receipt()["tools"].items()}
    job.write_receipt(folder=wanted.folder, corpora=corpora, tools=tools)
