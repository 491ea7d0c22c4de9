"""What the jobs do that train a head on a frozen checkpoint, and score what it finds in the held-out sets."""

from pathlib import Path
from typing import TYPE_CHECKING

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.atomic import build_once
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.protein_set import ProteinSet
from plmflow.leakage.config import LeakageStudy
from plmflow.leakage.domains.examples import Examples
from plmflow.leakage.domains.head_run import HeadRun
from plmflow.leakage.domains.labels import Labels
from plmflow.leakage.jobs.data import labels_of
from plmflow.leakage.plan import Augment, ScoreHead, TrainHead
from plmflow.training.launch import train
from plmflow.training.run import LaunchSpec

if TYPE_CHECKING:
    import torch

    from plmflow.leakage.domains.head_training import HeadTraining
    from plmflow.training.ranks import Rank


def train_head(job: Augment | TrainHead, study: LeakageStudy, allocation: Allocation) -> None:
    config, seed = study.config.leakage, study.config.seeds[0]
    if isinstance(job, Augment):
        examples = Examples.store(paths.DOMAINS / "examples", labels_of(job.train), config.head, seed)
        job.write_receipt(folder=examples.folder)
        return
    examples = Examples.open(job.examples.folder())
    pfam = job.examples.train.pfam.folder()
    wanted = HeadRun(paths.DOMAINS / "heads", job.checkpoint(), pfam, examples, config.head, seed, config.training)
    if not wanted.is_finished:
        job.note_run(wanted.folder, wanted.steps, wanted.description())
        train(wanted, allocation, training_module=f"{__name__}:training_module")
    job.write_receipt(folder=wanted.folder, checkpoint=wanted.encoder)


def training_module(launch: LaunchSpec, device: "torch.device", rank: "Rank") -> "HeadTraining":
    # The import is here so that a rerun with nothing to do need not wait for torch.
    from plmflow.leakage.domains.head_training import HeadTraining

    assert isinstance(launch.run, HeadRun)
    return HeadTraining(launch.run, device, rank)


# Raise this when a change to the decoder or the rules changes a score.
_VERSION = 1
_TRAIN_SAMPLE = 20_000
_SCORES = "scores.json"


def score_head(job: ScoreHead, study: LeakageStudy, allocation: Allocation) -> None:
    train = ProteinSet.open(job.train.folder())
    seed = study.config.validation.seed
    held_out = {name: labels_of(label) for name, label in job.held_out.items()}
    for name, labels in held_out.items():
        _require_domains(name, labels)

    def fill(draft: Path) -> None:
        # The import is here so that a rerun with nothing to do need not wait for torch.
        from plmflow.leakage.domains.annotator import Annotator, score_set
        from plmflow.training.device import claim_device
        from plmflow.training.validation import validate

        device = claim_device(allocation)
        annotator = Annotator(job.head.folder(), device)
        sets = {"train": train.first(_TRAIN_SAMPLE)}
        sets |= {name: labels.proteins.first(labels.proteins.sequences) for name, labels in held_out.items()}
        masked = {name: validate(annotator.encoder, proteins, seed, device) for name, proteins in sets.items()}
        found = {name: score_set(annotator, labels, draft / f"{name}.parquet") for name, labels in held_out.items()}
        write_document(draft / _SCORES, "result", {"masked": masked, "found": found})

    names = [labels.folder.name for labels in held_out.values()]
    folder = paths.DOMAINS / "scores" / fingerprint(_VERSION, job.head.folder().name, train.digest, names, seed)
    build_once(folder, fill)
    job.write_receipt(folder=folder, **read_document(folder / _SCORES, "result"))


def _require_domains(name: str, labels: Labels) -> None:
    if not labels.family_counts().any():
        raise InputError(
            f"the split's {name} set",
            "Pfam finds no domain in it, so it has no sensitivity",
            "Check leakage.profiles, or hold out more proteins.",
        )
