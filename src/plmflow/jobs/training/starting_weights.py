"""The rule `starting_weights`: a copy of the checkpoint that runs start from, named by its contents."""

import shutil
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.dag.nodes import StartingWeights
from plmflow.dag.study import Study
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.files import CONFIG, WEIGHTS, checkpoint_digest, locate


def run(job: StartingWeights, study: Study, allocation: Allocation) -> None:
    source = locate(job.name)

    def fill(draft: Path) -> None:
        # Better to learn here that it is broken than after a day in the GPU queue.
        load_checkpoint(source)
        for name in (CONFIG, WEIGHTS):
            shutil.copyfile(source / name, draft / name)

    folder = paths.CHECKPOINTS / checkpoint_digest(source)
    build_once(folder, fill)
    job.write_receipt(folder=folder)
