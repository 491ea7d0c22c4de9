"""`plmflow sample`."""

import sys
from argparse import Namespace
from itertools import islice

from plmflow.cli.tables import write_rows
from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.pipeline.freshness import Freshness
from plmflow.study import load_plan
from plmflow.training.batches import proteins_from, terms_of
from plmflow.training.run import Run
from plmflow.use.names import run_named


def run(arguments: Namespace) -> None:
    if arguments.count < 0:
        raise InputError("--count", f"{arguments.count} is below 0", "Give the number of proteins to list.")
    plan = load_plan()
    decay = run_named(plan, arguments.model)
    job, is_done = decay.parent or decay, Freshness(plan).is_done
    needed = dict.fromkeys([*job.every_corpus(), *filter(None, [job.objective.chooser])])
    if missing := " ".join(str(need.output) for need in needed if not is_done(need)):
        raise InputError(
            arguments.model, "its corpora are not built with the present settings", f"Run: snakemake {missing}"
        )
    sources = {
        index: [corpus.source, *(dataset.source for dataset, _ in job.mixes.get(index, []))]
        for index, corpus in job.corpora.items()
    }
    drawn = islice(
        proteins_from(Run(paths.RUNS, job.phase, terms_of(job), objective=job.objective.resolved())), arguments.count
    )
    write_rows(
        sys.stdout, ((term.name, sources[term.index or 0][source], sequence) for term, source, sequence in drawn)
    )
