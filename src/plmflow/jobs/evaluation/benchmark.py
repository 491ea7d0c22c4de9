"""The rules that score checkpoints: `proteingym`, `peer`, `dgeb`, `lineages` and `snapshots`."""

import logging
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.dag.benchmarks import Evaluate, Snapshots
from plmflow.dag.nodes import Decay
from plmflow.dag.study import Study
from plmflow.evaluation.benchmark_data import BenchmarkData
from plmflow.evaluation.benchmarks import evaluate
from plmflow.evaluation.proteingym.metrics import METRICS
from plmflow.training.files import SNAPSHOTS

log = logging.getLogger(__name__)

_OF_EVERY_POINT = (
    "complete",
    "missing",
    "partial",
    "verified",
    "simulated",
    "data",
    "window",
    "precision",
    "settings",
    "tools",
)


def run(job: Evaluate | Snapshots, study: Study, allocation: Allocation) -> None:
    data = BenchmarkData(job.data.folder())
    config = study.config.benchmarks.of(data.name)
    if isinstance(job, Evaluate):
        evaluation = evaluate(job.model.checkpoint(), data, config, paths.EVALUATIONS, allocation)
        job.write_receipt(folder=evaluation.folder, blocks={data.name: evaluation.block()})
        return
    points, block = [], {}
    for step, (phase, checkpoint) in _checkpoints_of(job.run).items():
        log.info("scoring step %d", step)
        block = evaluate(checkpoint, data, config, paths.EVALUATIONS, allocation).block()
        points.append({"step": step, "phase": phase, **{metric: block[metric] for metric in METRICS}})
    job.write_receipt(points=points, **{name: block[name] for name in _OF_EVERY_POINT})


def _checkpoints_of(decay: Decay) -> dict[int, tuple[str, Path]]:
    """Whichever snapshots were kept: `snapshot_steps` may have changed since, as it retrains nothing."""
    found: dict[int, tuple[str, Path]] = {}
    for job in filter(None, (decay.parent, decay)):
        for snapshot in (job.folder() / SNAPSHOTS).glob("[0-9]*"):
            found[int(snapshot.name)] = job.phase.kind, snapshot
    found[decay.phase.steps.stop] = decay.phase.kind, decay.checkpoint()
    return dict(sorted(found.items()))
