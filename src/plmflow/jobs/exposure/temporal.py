"""The rules `temporal_set`, `temporal_fasta` and `temporal_score`: later proteins that were new to a year."""

import logging

from plmflow.core.allocation import Allocation
from plmflow.core.atomic import replacing
from plmflow.core.documents import Document, write_document
from plmflow.dag.exposure_nodes import ChooseTemporal, Losses, TemporalFasta, TemporalScore
from plmflow.dag.study import Study
from plmflow.exposure.losses import read_losses
from plmflow.exposure.queries import Member, QuerySet
from plmflow.exposure.strata import perplexity_on
from plmflow.exposure.temporal import without_relatives
from plmflow.jobs.exposure.provenance import origin_of, searched
from plmflow.ledger.database import connect

log = logging.getLogger(__name__)


def run(job: ChooseTemporal | TemporalFasta | TemporalScore, study: Study, allocation: Allocation) -> None:
    match job:
        case ChooseTemporal():
            _choose(job, allocation)
        case TemporalFasta():
            label = " simulated" if study.config.simulated else ""
            with replacing(job.output) as draft, draft.open("w", encoding="utf-8") as file:
                for year, identifier, sequence in QuerySet.open(job.chosen.folder()).listed():
                    file.write(f">{identifier} first_year={year}{label}\n{sequence}\n")
        case TemporalScore():
            write_document(job.output, "result", _result(job, study))


def _choose(job: ChooseTemporal, allocation: Allocation) -> None:
    members: list[Member] = []
    tried = {}
    with connect(allocation) as connection:
        for searches in job.searches:
            sample = searches[0].queries
            candidates = QuerySet.open(sample.folder())
            members += without_relatives(connection, candidates, [search.folder() for search in searches])
            tried[sample.source.label] = len(candidates.sequences)
    total = sum(tried.values())
    if members:
        log.info("%s of %s later proteins had no relative by %s", f"{len(members):,}", f"{total:,}", job.label)
    else:
        log.warning(
            "the temporal test set of %s is empty: none of the %s later proteins that were tried lacked a relative. "
            "If there are more, raise exposure.candidates.",
            job.label,
            f"{total:,}",
        )
    folder = QuerySet.of(members, f"the temporal test set of {job.label}").store()
    job.write_receipt(folder=folder, about={"candidates": tried}, **searched(job.searches[0]))


def _result(job: TemporalScore, study: Study) -> Document:
    queries = QuerySet.open(job.chosen.folder())
    receipt = job.chosen.receipt()
    rows = queries.rows_by_task()

    def outcome(of_seed: Losses) -> Document:
        losses = read_losses(of_seed.folder())
        by_year = {year: perplexity_on(losses, rows.get(year, [])) for year in receipt["about"]["candidates"]}
        whole = perplexity_on(losses, range(len(losses)))
        return {"checkpoint": str(of_seed.run.checkpoint()), **whole, "by_first_year": by_year}

    seeds = [{"seed": of_seed.run.phase.seed, **outcome(of_seed)} for of_seed in job.losses]
    settings = {"candidates": study.config.exposure.candidates, "validation_seed": study.config.validation.seed}
    return {
        "year": job.label,
        "method": job.method,
        "start_from": study.config.model.start_from or None,
        **{name: value for name, value in seeds[0].items() if name != "seed"},
        "seeds": seeds,
        **origin_of(study, {"temporal": job.chosen}, receipt, settings),
    }
