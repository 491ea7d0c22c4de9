"""What the jobs do that gather other jobs' numbers into results."""

import logging
from pathlib import Path

from plmflow.benchmarks.data import BenchmarkData
from plmflow.benchmarks.evaluation import with_precision
from plmflow.benchmarks.lineages.data import composition_of
from plmflow.benchmarks.plan import Evaluate, ReadProbe
from plmflow.copep.config import CopepStudy
from plmflow.copep.plan import Composition, Reference, Result, Trajectory, WinRates
from plmflow.copep.statistics import intervals_over_seeds, win_rates
from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.methods.config import MethodConfig
from plmflow.pipeline.study import provenance
from plmflow.training.metrics import curves_of, spent_in
from plmflow.training.plan import Validate, ValidatePublished
from plmflow.training.recipe import recipes_of
from plmflow.training.run import read_manifest

log = logging.getLogger(__name__)


def write_result(job: Result | Reference, study: CopepStudy, allocation: Allocation) -> None:
    write_document(job.output, "result", _own(job, study) if isinstance(job, Result) else _published(job, study))


def _own(job: Result, study: CopepStudy) -> Document:
    config, first = study.config, job.validations[0]
    seeds = [_outcome(*of_seed) for of_seed in zip(job.validations, job.evaluations, strict=True)]
    manifest = read_manifest(first.run.folder())
    runs = _lineage(first.run.folder())
    years = [release.year for release in study.releases]
    inputs = {
        "releases": [row.release for row in study.releases[: years.index(job.year) + 1]] if job.year in years else [],
        "validation_set": first.receipt()["validation_set"],
        "runs": [folder.name for folder in runs],
    }
    method_config = study.method_configs.get(job.heading.get("method", ""), MethodConfig())
    if chooser := method_config.is_tuned and first.run.objective.chooser:
        method_config = method_config.with_values(chooser.receipt()["values"])
    data = recipes_of(config, years)[job.year].data if "method" in job.heading else config.data
    settings = {
        # A tuned method's shared first task is done before its values are known.
        "method": {} if method_config.is_tuned and not chooser else method_config.hyperparameters(),
        "compute_matched": method_config.compute_matched,
        "ledger": config.ledger.model_dump(include={"identity", "multiplicity"}),
        "decontamination": config.decontamination.model_dump(),
        "model": manifest["settings"]["model"],
        "training": first.run.phase.task_settings(),
        "data": data.model_dump(mode="json", exclude_defaults=True),
        "validation_seed": config.validation.seed,
        "validation_precision": "fp32",
    }
    origin = provenance(study, inputs, settings, seed=seeds[0]["seed"], device=manifest["device"])
    origin["tools"] |= manifest["tools"] | first.run.receipt()["tools"]
    return {
        **job.heading,
        "simulated": config.simulated,
        **{name: value for name, value in seeds[0].items() if name != "seed"},
        **(_base(job, job.base, manifest) if job.base else {}),
        "corpora": first.run.receipt()["corpora"],
        "data": first.run.receipt().get("data", []),
        "seeds": seeds,
        "intervals": intervals_over_seeds(seeds),
        "curves": curves_of(runs[-2:]),
        "provenance": origin,
    }


def _base(job: Result, base: ValidatePublished, manifest: Document) -> Document:
    validation, setting = base.receipt()["validation"], job.validations[0].run.phase.model.frame_as_whole
    if setting is None and validation.get("frame_as_whole") and not manifest["settings"]["model"].get("frame_as_whole"):
        log.warning(
            "%s was trained on crops that are not framed as %s expects, though its perplexity is measured on such. "
            "Set model.frame_as_whole to true to train it again, or to false to keep it as it is.",
            *(job.path, base.weights.name),
        )
    return {"base": {**base.weights.identity(), "validation": validation}}


def _published(job: Reference, study: CopepStudy) -> Document:
    validation = job.validation.receipt()
    weights = job.validation.weights
    inputs = {"weights": weights.checkpoint().name, "validation_set": validation["validation_set"]}
    return {
        "reference": job.label,
        **weights.identity(),
        "source": study.config.references[job.label],
        "simulated": study.config.simulated,
        "checkpoint": str(weights.checkpoint()),
        "validation": validation["validation"],
        **_blocks(job.evaluations),
        "provenance": provenance(
            study, inputs, {"validation_seed": study.config.validation.seed, "validation_precision": "fp32"}
        ),
    }


def _outcome(validation: Validate, evaluations: list[Evaluate]) -> Document:
    run = validation.run
    return {
        "seed": run.phase.seed,
        "steps": run.phase.steps.stop,
        **_spent(run.folder()),
        "checkpoint": str(run.checkpoint()),
        "validation": validation.receipt()["validation"],
        **_blocks(evaluations),
    }


def _blocks(evaluations: list[Evaluate]) -> Document:
    blocks: Document = {}
    for job in evaluations:
        within = blocks.setdefault("probes", {}) if isinstance(job.data, ReadProbe) else blocks
        within[job.data.name] = with_precision(job.receipt()["blocks"][job.data.name])
    return blocks


def _spent(folder: Path) -> Document:
    """Add up the cost of all the steps behind a checkpoint. A total is None if a run is gone or did not record it."""
    each = [(read_manifest(run).get("spent") or spent_in(run)) if run.exists() else {} for run in _lineage(folder)]
    amounts = {name: [spent.get(name) for spent in each] for name in ("tokens", "flops")}
    return {name: None if None in parts else sum(filter(None, parts)) for name, parts in amounts.items()}


def _lineage(folder: Path) -> list[Path]:
    """List the runs that led to this one, oldest first, as far back as they are still stored."""
    runs = [folder]
    while runs[0].exists() and (parent := read_manifest(runs[0])["parent"]):
        runs.insert(0, folder.with_name(parent))
    return runs


def write_comparison(job: Trajectory | WinRates | Composition, study: CopepStudy, allocation: Allocation) -> None:
    if isinstance(job, Trajectory):
        result, inputs = _trajectory(job)
    elif isinstance(job, WinRates):
        result, inputs = _win_rates(job)
    else:
        result = composition_of(BenchmarkData(job.data.folder()))
        inputs = {}
    origin = provenance(study, {"data": result.pop("data"), **inputs}, result.pop("settings", {}))
    origin["tools"] |= result.pop("tools", {})
    origin["simulated"] = result["simulated"] = result["simulated"] or study.config.simulated
    write_document(job.output, "result", result | {"provenance": origin})


def _trajectory(job: Trajectory) -> tuple[Document, Document]:
    run = job.snapshots.run
    start = (run.parent or run).phase.steps.start
    about = {"year": job.year, "method": job.method, "seed": run.phase.seed, "start_step": start}
    return about | with_precision(job.snapshots.receipt()), {"run_key": run.key}


def _win_rates(job: WinRates) -> tuple[Document, Document]:
    if not job.evaluations:
        raise InputError(job.output, "there is nothing to compare", "Name some methods under 'methods' in the config.")
    blocks = {entry: evaluation.receipt()["blocks"][job.name] for entry, evaluation in job.evaluations.items()}
    first = with_precision(next(iter(blocks.values())))
    shared = ("complete", "missing", "partial", "verified", "simulated", "data", "precision", "settings", "tools")
    result = {"benchmark": job.name, **{name: first[name] for name in shared}, **win_rates(blocks)}
    return result, {"evaluations": [evaluation.folder().name for evaluation in job.evaluations.values()]}
