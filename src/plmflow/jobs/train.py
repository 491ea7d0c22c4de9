"""The rules `stable` and `decay`: one phase of one task."""

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.corpus.manifest import Corpus
from plmflow.dag.nodes import Stable
from plmflow.dag.study import Study
from plmflow.training.run import LossTerm, Run, without_empty


def run(job: Stable, study: Study, allocation: Allocation) -> None:
    named = {corpus.set_name: LossTerm(Corpus.open(corpus.folder()), weight) for corpus, weight in job.terms}
    terms = without_empty(list(named.values()), f"the task of {job.label}")
    wanted = Run(paths.RUNS, job.phase, terms, job.parent.folder() if job.parent else None)
    if not wanted.is_finished:
        # Not at the top: a rerun with nothing to do should not wait for torch.
        from plmflow.training.trainer import train

        train(wanted, allocation)
    sets = [name for name, term in named.items() if term.corpus.rows]
    corpora = [
        {
            "set": name,
            "year": job.label,
            "weight": term.weight,
            "sequences": term.corpus.rows,
            "digest": term.corpus.digest,
        }
        for name, term in zip(sets, terms, strict=True)
    ]
    tools = {name: version for corpus, _ in job.terms for name, version in corpus.receipt()["tools"].items()}
    job.write_receipt(folder=wanted.folder, corpora=corpora, tools=tools)
