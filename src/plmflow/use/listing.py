"""Every checkpoint of a working directory, with its scores. Those that other settings made are listed too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from plmflow.benchmarks.config import BENCHMARKS, blocks_in
from plmflow.benchmarks.plan import evaluation_of
from plmflow.copep.plan import Reference
from plmflow.copep.replaced import Replaced, every_replaced
from plmflow.core.documents import Document, read_document
from plmflow.experiments.plan import ExperimentsPlan
from plmflow.leakage.plan import ConditionResult, ProbeResult
from plmflow.ops.stored_runs import StoredRun, stored_runs
from plmflow.pipeline.freshness import Freshness
from plmflow.pipeline.plan import Plan
from plmflow.study import Config
from plmflow.training.plan import Decay, Model, name_of, plan_validation
from plmflow.training.run import CHECKPOINT
from plmflow.use.names import Named, named_models
from plmflow.use.names import name_of as result_name_of

_HEADLINES = {name: benchmark.headline for name, benchmark in BENCHMARKS.items() if benchmark.headline}


def columns_of(plan: Plan[Config]) -> list[str]:
    scores = [
        "perplexity",
        "accuracy",
        *_HEADLINES,
        *(f"probes.{name}" for name in plan.study.config.benchmarks.probes),
    ]
    return ["name", "differs", "seed", "steps", *scores, "data", "result", "path"]


def every_checkpoint(plan: Plan[Config]) -> Iterator[Document]:
    known, data = named_models(plan), "simulated" if plan.study.config.simulated else "real"
    current = list(_current(plan, known))
    listed, replaced = {Path(row["path"]) for row in current}, list(every_replaced())
    others = (
        run for run in stored_runs() if (run.folder / CHECKPOINT).exists() and run.folder / CHECKPOINT not in listed
    )
    groups = groupby(sorted(others, key=lambda run: (run.label, run.folder)), lambda run: run.folder)
    superseded = [_superseded(plan, known, list(group)) for _, group in groups]
    copies = {outcome["checkpoint"]: str(old.copy) for old in replaced for outcome in old.result["seeds"]}
    superseded = [row | {"result": copies.get(row["path"], "")} for row in superseded]
    shown = {row["result"] for row in superseded}
    others_replaced = [_replaced(old) for old in replaced if str(old.copy) not in shown and old.changes()]
    return (row | {"data": data} for row in (*current, *superseded, *others_replaced))


def _current(plan: Plan[Config], known: dict[str, Named]) -> Iterator[Document]:
    is_done = Freshness(plan).is_done
    # Methods share their first year, so a method that nobody asked for may have a model all the same.
    wanted = {
        name
        for name, of in known.items()
        if of.result.path.exists()
        or (plan.behind(of.result) is plan and of.result.path.stem in plan.study.config.methods)
    }
    current = [(name, model) for name, named in known.items() for model in named.models if is_done(model)]
    listed = {model.checkpoint() for name, model in current if name in wanted}
    for name, model in current:
        if name in wanted or model.checkpoint() not in listed:
            listed.add(model.checkpoint())
            result = known[name].result
            about = {"seed": model.phase.seed, "steps": model.phase.steps.stop} if isinstance(model, Decay) else {}
            files = {"result": str(result.path) if result.is_current else "", "path": str(model.checkpoint())}
            scores = _scores(plan.behind(result), known[name], [model])
            yield {"name": name, "differs": plan.of(ExperimentsPlan).differences_of(result), **about, **scores, **files}


def _replaced(old: Replaced) -> Document:
    """List a result whose model is still current, or is deleted. Its scores are as they were measured then."""
    result = old.result
    scores = {name: result["validation"][name] for name in ("perplexity", "accuracy")}
    scores |= {name: block[kind.headline] for name, (kind, block) in blocks_in(result).items() if kind.headline}
    return {
        "name": result_name_of(str(old.path)),
        "differs": f"an earlier result: {old.changes()}",
        "seed": result["seeds"][0]["seed"],
        "steps": result["steps"],
        **{name: round(value, 4) for name, value in scores.items() if value is not None},
        "result": str(old.copy),
        "path": result["checkpoint"] if Path(result["checkpoint"]).exists() else "",
    }


def _superseded(plan: Plan[Config], known: dict[str, Named], receipts: Sequence[StoredRun]) -> Document:
    run = max(receipts, key=lambda run: len(run.sets))
    planned = [(name, job) for name, named in known.items() for job in named.models if isinstance(job, Decay)]
    name, nearest = min(planned, key=lambda pair: _distance(run, pair[1]))
    settings = run.description["settings"]
    # Its scores are under the keys that they would have if its job were still planned.
    jobs = [replace(nearest, label=other.label, key=other.key) for other in receipts]
    return {
        "name": name if nearest.label == run.label else f"{run.label}/{run.method}",
        "differs": run.changes([nearest]),
        "seed": settings["seed"],
        "steps": settings["steps"][1],
        **_scores(plan, None, jobs),
        "path": str(run.folder / CHECKPOINT),
    }


def _distance(run: StoredRun, job: Decay) -> tuple[bool, bool, int, int]:
    objective = job.objective.planned
    acting = [[part["method"] for part in of.get("methods", [])] for of in (run.description, objective.identity())]
    sets = {name_of(objective.terms()[index][1], corpus) for index, corpus in job.corpora.items()}
    return job.label != run.label, acting[0] != acting[1], len(sets ^ set(run.sets)), len(run.differences(job))


def _scores(plan: Plan[Config], named: Named | None, jobs: Sequence[Model]) -> Document:
    """Collect what has been measured with the present validation set and benchmarks, so that all rows compare."""
    scores: Document = {}
    for job in jobs:
        reference = named.result.validation if named and isinstance(named.result, Reference) else None
        validation = plan_validation(plan, job) if isinstance(job, Decay) else reference
        if validation and validation.output.exists():
            scores |= validation.receipt()["validation"] or {}
        for name, key in (_HEADLINES | dict.fromkeys(plan.study.config.benchmarks.probes, "score")).items():
            if (evaluation := evaluation_of(plan, name, job)).output.exists():
                scores[name if name in _HEADLINES else f"probes.{name}"] = evaluation.receipt()["blocks"][name][key]
    if named and isinstance(named.result, ConditionResult | ProbeResult) and named.result.is_current:
        result = read_document(named.result.path, "result")
        # The control's last checkpoint is not the one at the top of its result.
        scores["perplexity"] = result.get("checkpoints", [result])[-1]["perplexity"]["valid"]
    columns = columns_of(plan)
    return {name: round(value, 4) for name, value in scores.items() if name in columns and value is not None}
