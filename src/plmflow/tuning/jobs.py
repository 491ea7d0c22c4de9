"""What the search's jobs do: propose values, train a trial, and pick the finalists and the winner."""

import logging
import math
from dataclasses import asdict, replace
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import PlmflowError
from plmflow.pipeline.study import provenance
from plmflow.training.jobs import run_of
from plmflow.training.launch import train
from plmflow.training.stopping import Diverged
from plmflow.tuning.config import TuningStudy
from plmflow.tuning.plan import Promote, Propose, SearchReport, Trial, Winner
from plmflow.tuning.sampling import propose

log = logging.getLogger(__name__)


def decide(job: Propose | Promote | Winner | SearchReport, study: TuningStudy, allocation: Allocation) -> None:
    match job:
        case Propose():
            # Stored, since another version of Optuna would propose other values, and those would be trained anew.
            memory = paths.SEARCHES / f"{job.key}.json"
            if not memory.exists():
                tried = [(trial["values"], trial["loss"]) for trial in _outcomes(job.earlier)]
                write_document(
                    memory, "proposal", {"values": propose(job.ranges, tried, study.config.search.seed, job.number)}
                )
            job.write_receipt(**read_document(memory, "proposal"))
        case Promote():
            ranked = _ranked(_outcomes(job.trials), job)
            # With too few trials left, the last place is taken twice, at no cost.
            chosen = ranked[min(job.place, len(ranked) - 1)]
            job.write_receipt(values=chosen["values"], trial=chosen["trial"])
        case Winner():
            measured = [
                (promoted.receipt(), validation.receipt()["validation"]) for promoted, validation in job.finalists
            ]
            finalists = [{**of, "loss": found and math.log(found["perplexity"])} for of, found in measured]
            job.write_receipt(**_ranked(finalists, job)[0], trials=_outcomes(job.trials), finalists=finalists)
        case SearchReport():
            write_document(job.output, "result", _report(job, study))


def _ranked(outcomes: list[Document], job: Promote | Winner) -> list[Document]:
    if ranked := sorted((of for of in outcomes if of["loss"] is not None), key=lambda of: of["loss"]):
        return ranked
    raise PlmflowError(f"the search for {job.label}", "every candidate diverged", "Narrow its 'ranges'.")


def _outcomes(trials: list[Trial]) -> list[Document]:
    return [{"trial": number, **trial.receipt()} for number, trial in enumerate(trials, start=1)]


def _report(job: SearchReport, study: TuningStudy) -> Document:
    found = job.winner.receipt()
    first = job.winner.trials[0]
    last = job.winner.finalists[0][1].run
    settings = study.config.search.model_dump() | {"trial_steps": first.pause_at - first.phase.steps.start}
    return {
        "method": job.label,
        "simulated": study.config.simulated,
        "ranges": {name: asdict(span) for name, span in job.ranges.items()},
        "winner": {name: found[name] for name in ("trial", "values", "loss")},
        "finalists": found["finalists"],
        "trials": found["trials"],
        "provenance": provenance(
            study, {"years": [first.label, last.label]}, settings, ["optuna"], seed=first.phase.seed
        ),
    }


def run_trial(job: Trial, study: TuningStudy, allocation: Allocation) -> None:
    # It is imported here so that the search's other jobs need not wait for torch.
    from plmflow.training.checkpoint_jobs import validation_of

    assert job.objective.chooser
    values = job.objective.chooser.receipt()["values"]
    try:
        measured = validation_of(_paused(job, study, allocation), job.proteins.folder(), study, allocation)
        loss = math.log(measured["perplexity"])
    except (Diverged, OverflowError):
        loss = math.nan
    if not math.isfinite(loss):
        log.warning("the trial with %s diverged, and is ranked last", values)
    job.write_receipt(values=values, loss=loss if math.isfinite(loss) else None)


def _paused(job: Trial, study: TuningStudy, allocation: Allocation) -> Path:
    real = run_of(job)
    job.note_run(real.folder, range(real.steps.start, job.pause_at), real.description() | {"searched": True})
    # The real run may have gone past this step before anyone wanted its weights there.
    for attempt in (real, replace(real, root=paths.SEARCHES / f"runs-to-{job.pause_at}")):
        if not attempt.snapshot(job.pause_at).exists():
            train(attempt, allocation, (job.proteins.folder(), study.config.validation.seed), pause_at=job.pause_at)
        if attempt.snapshot(job.pause_at).exists():
            break
    return attempt.snapshot(job.pause_at)
