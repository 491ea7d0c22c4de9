"""What the jobs do that load a checkpoint: to store a published one, and to validate any."""

import shutil
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.corpus.validation_set import ValidationSet
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.files import CONFIG, WEIGHTS, checkpoint_digest, locate, read_config
from plmflow.training.config import TrainingStudy
from plmflow.training.device import claim_device
from plmflow.training.plan import StartingWeights, Validate, ValidatePublished
from plmflow.training.validation import validate


def store_starting_weights(job: StartingWeights, study: TrainingStudy, allocation: Allocation) -> None:
    source = locate(job.name)

    def fill(draft: Path) -> None:
        # It is better to learn here that the checkpoint is broken than after a day in the GPU queue.
        load_checkpoint(source)
        for name in (CONFIG, WEIGHTS):
            shutil.copyfile(source / name, draft / name)

    folder = paths.CHECKPOINTS / checkpoint_digest(source)
    build_once(folder, fill)
    job.write_receipt(folder=folder)


def validate_checkpoint(job: Validate | ValidatePublished, study: TrainingStudy, allocation: Allocation) -> None:
    proteins, length = job.proteins.folder(), study.config.model.max_length
    if isinstance(job, ValidatePublished):
        # A published model gets the same crops as the study's own models, if it can read so far.
        length = min(length, read_config(job.weights.checkpoint()).max_length)
        validation: dict[str, float] | None = validation_of(
            job.weights.checkpoint(), proteins, study, allocation, length
        )
    elif job.run.receipt().get("diverged"):
        validation = None
    else:
        validation = validation_of(job.run.checkpoint(), proteins, study, allocation, job.run.phase.validation_length)
    job.write_receipt(validation=validation, validation_set=ValidationSet(proteins).digest)


def validation_of(
    checkpoint: Path, proteins: Path, study: TrainingStudy, allocation: Allocation, length: int | None
) -> dict[str, float]:
    device, sequences = claim_device(allocation), ValidationSet(proteins).sequences()
    return validate(load_checkpoint(checkpoint), sequences, study.config.validation.seed, device, length=length)
