"""The rules `trajectory`, `win_rates` and `composition`, which gather what others computed."""

from plmflow.core.allocation import Allocation
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.dag.benchmarks import Composition, Trajectory, WinRates
from plmflow.dag.study import Study
from plmflow.evaluation.benchmark_data import BenchmarkData
from plmflow.evaluation.benchmarks import with_precision
from plmflow.evaluation.lineages.data import composition_of
from plmflow.evaluation.win_rates import win_rates
from plmflow.jobs.provenance import provenance


def run(job: Trajectory | WinRates | Composition, study: Study, allocation: Allocation) -> None:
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
