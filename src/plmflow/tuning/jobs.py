"""What the search's jobs do: propose values with Optuna, train a trial, and pick the finalists and the winner."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import PlmflowError
from plmflow.core.rng import key_of
from plmflow.methods.base import Range
from plmflow.pipeline.study import provenance
from plmflow.training.jobs import run_of
from plmflow.training.launch import train
from plmflow.training.stopping import Diverged
from plmflow.tuning.config import TuningStudy
from plmflow.tuning.plan import Promote, Propose, SearchReport, Trial, Winner

log = logging.getLogger(__name__)

Values = dict[str, Any]


def propose(
    ranges: Mapping[str, Range], tried: Sequence[tuple[Values, float | None]], seed: int, number: int
) -> Values:
    """Propose values, at random if no trials are given. A loss of None stands for a trial that diverged."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space: dict[str, BaseDistribution] = {
        name: IntDistribution(int(span.low), int(span.high), span.log)
        if span.whole
        else FloatDistribution(span.low, span.high, span.log)
        for name, span in ranges.items()
    }
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=1, seed=key_of(seed, number) % 2**32)
    )
    for values, loss in tried:
        study.add_trial(
            optuna.trial.create_trial(params=values, distributions=space, value=math.inf if loss is None else loss)
        )
    return study.ask(space).params


def decide(job: Propose | Promote | Winner | SearchReport, study: TuningStudy, allocation: Allocation) -> None:
    match job:
        case Propose():
            # The proposal is stored, since another version of Optuna would propose other values to be trained anew.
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
            finalists = [{**trial, "loss": found and math.log(found["perplexity"])} for trial, found in measured]
            job.write_receipt(**_ranked(finalists, job)[0], trials=_outcomes(job.trials), finalists=finalists)
        case SearchReport():
            write_document(job.output, "result", _report(job, study))


def _ranked(outcomes: list[Document], job: Promote | Winner) -> list[Document]:
    if ranked := sorted((trial for trial in outcomes if trial["loss"] is not None), key=lambda trial: trial["loss"]):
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
    from plmflow.training.checkpoint_jobs import outcomes_of

    assert job.objective.chooser
    values = job.objective.chooser.receipt()["values"]
    try:
        paused = _paused(job, study, allocation)
        measured = outcomes_of(paused, job.proteins.folder(), study, allocation, job.phase.validation_length).pooled()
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
