"""What the jobs do that load a checkpoint: to store a published one, and to validate any."""

import logging
import shutil
from pathlib import Path

import pyarrow.parquet as pq

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.validation_set import ValidationSet
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.files import (
    checkpoint_digest,
    expects_whole,
    files_of,
    locate,
    read_config,
    read_published,
    revision_of,
)
from plmflow.training.config import TrainingStudy
from plmflow.training.device import claim_device
from plmflow.training.plan import PROTEIN_LOSSES, Decay, StartingWeights, Validate, ValidatePublished
from plmflow.training.validation import Outcomes

log = logging.getLogger(__name__)


def store_starting_weights(job: StartingWeights, study: TrainingStudy, allocation: Allocation) -> None:
    source, model = locate(job.name), study.config.model
    is_continued = job.name == model.start_from
    # It is better to learn here that the checkpoint is broken than after a day in the GPU queue.
    load_checkpoint(source, needs_head=is_continued)
    if is_continued and not model.hidden_dropout and (rate := read_published(source).get("hidden_dropout_prob")):
        log.warning("%s has a hidden_dropout_prob of %s. To train with that, set model.hidden_dropout.", job.name, rate)

    def fill(draft: Path) -> None:
        for file in files_of(source):
            shutil.copyfile(file, draft / file.name)

    folder = paths.CHECKPOINTS / checkpoint_digest(source)
    build_once(folder, fill)
    job.write_receipt(folder=folder, revision=revision_of(source))


def validate_checkpoint(job: Validate | ValidatePublished, study: TrainingStudy, allocation: Allocation) -> None:
    proteins, outcomes = job.proteins.folder(), None
    if isinstance(job, ValidatePublished):
        checkpoint = job.weights.checkpoint()
        # A published model gets the same crops as the study's own models, if it can read so far.
        length = min(study.config.model.max_length, read_config(checkpoint).max_length)
        crops = crops_of(job.base_of) if job.base_of else (length, expects_whole(checkpoint, length))
        outcomes = outcomes_of(checkpoint, proteins, study, allocation, *crops)
    elif not job.run.receipt().get("diverged"):
        outcomes = outcomes_of(job.run.checkpoint(), proteins, study, allocation, *crops_of(job.run))
    measured = {"validation": outcomes.pooled(), "folder": _stored(outcomes)} if outcomes else {"validation": None}
    job.write_receipt(**measured, validation_set=ValidationSet(proteins).digest)


def _stored(outcomes: Outcomes) -> Path:
    """Keep each protein's loss, from which a comparison of two models gets its interval."""
    table = outcomes.by_protein()
    folder = paths.LOSSES / fingerprint(table.to_pydict())
    build_once(folder, lambda draft: pq.write_table(table, draft / PROTEIN_LOSSES, compression="zstd"))
    return folder


def crops_of(run: Decay) -> tuple[int, bool]:
    """Return the length of a run's validation crops, and whether they are framed as whole. Its base gets the same."""
    length, base = run.phase.perplexity_length, run.initial
    return length, bool(run.phase.model.frame_as_whole or (base and expects_whole(base.checkpoint(), length)))


def outcomes_of(
    checkpoint: Path,
    proteins: Path,
    study: TrainingStudy,
    allocation: Allocation,
    length: int | None,
    frame_as_whole: bool | None = None,
) -> Outcomes:
    device, sequences = claim_device(allocation), ValidationSet(proteins).sequences()
    model = load_checkpoint(checkpoint).cropping(length, frame_as_whole)
    return Outcomes(model, sequences, study.config.validation.seed, device)
