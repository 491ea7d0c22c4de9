"""The rule `validate`: a checkpoint's perplexity and accuracy."""

from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.corpus.validation_set import ValidationSet
from plmflow.dag.nodes import Validate, ValidatePublished
from plmflow.dag.study import Study
from plmflow.evaluation.validation import validate
from plmflow.models.checkpoint import load_checkpoint
from plmflow.training.device import claim_device


def run(job: Validate | ValidatePublished, study: Study, allocation: Allocation) -> None:
    proteins = job.proteins.folder()
    if isinstance(job, Validate):
        has_diverged = job.run.receipt().get("diverged")
        validation = None if has_diverged else validation_of(job.run.checkpoint(), proteins, study, allocation)
    else:
        # On the same crops as the study's own models, where it can read so far.
        validation = validation_of(job.weights.checkpoint(), proteins, study, allocation, study.config.model.max_length)
    job.write_receipt(validation=validation, validation_set=ValidationSet(proteins).digest)


def validation_of(
    checkpoint: Path, proteins: Path, study: Study, allocation: Allocation, max_length: int | None = None
) -> dict[str, float]:
    device = claim_device(allocation)
    model = load_checkpoint(checkpoint)
    if max_length and max_length < model.config.max_length:
        model.config = model.config.model_copy(update={"max_length": max_length})
    return validate(model, ValidationSet(proteins).sequences(), study.config.validation.seed, device)
