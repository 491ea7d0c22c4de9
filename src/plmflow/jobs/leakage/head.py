"""The rules `head_examples` and `head`: the augmented training set, and a head trained on it."""

from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.dag.leakage_nodes import Augment, TrainHead
from plmflow.dag.nodes import Decay, StartingWeights
from plmflow.dag.study import Study
from plmflow.domains.examples import Examples
from plmflow.domains.head_run import HeadRun
from plmflow.jobs.leakage.data import labels_of
from plmflow.jobs.training.launch import Order, train
from plmflow.training.files import SNAPSHOTS

if TYPE_CHECKING:
    import torch

    from plmflow.domains.head_course import HeadCourse
    from plmflow.training.ranks import Rank


def run(job: Augment | TrainHead, study: Study, allocation: Allocation) -> None:
    config, seed = study.config.leakage, study.config.seeds[0]
    if isinstance(job, Augment):
        examples = Examples.store(paths.DOMAINS / "examples", labels_of(job.train), config.head, seed)
        job.write_receipt(folder=examples.folder)
        return
    examples = Examples.open(job.examples.folder())
    pfam = job.examples.train.pfam.folder()
    wanted = HeadRun(paths.DOMAINS / "heads", _checkpoint(job), pfam, examples, config.head, seed, config.training)
    if not wanted.is_finished:
        job.note_run(wanted.folder, wanted.steps, wanted.description())
        train(wanted, allocation, course=f"{__name__}:course")
    job.write_receipt(folder=wanted.folder, checkpoint=wanted.encoder)


def course(order: Order, device: "torch.device", rank: "Rank") -> "HeadCourse":
    # Not at the top: a rerun with nothing to do should not wait for torch.
    from plmflow.domains.head_course import HeadCourse

    assert isinstance(order.run, HeadRun)
    return HeadCourse(order.run, device, rank)


def _checkpoint(job: TrainHead) -> Path:
    model = job.model
    if isinstance(model, StartingWeights) or (isinstance(model, Decay) and job.step == model.phase.steps.stop):
        return model.checkpoint()
    snapshot = model.folder() / SNAPSHOTS / str(job.step)
    if not snapshot.exists():
        raise InputError(
            snapshot,
            f"the control kept no weights at step {job.step}",
            "Set leakage.training.snapshot_steps to the value that it was trained with, or to a multiple of that.",
        )
    return snapshot
