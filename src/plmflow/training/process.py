"""What each training process does."""

from pkgutil import resolve_name

import torch

from plmflow.corpus.validation_set import ValidationSet
from plmflow.models.encoder import Encoder
from plmflow.pipeline.entry import collect_as_usual
from plmflow.training.device import claim_device
from plmflow.training.metrics import Row
from plmflow.training.pretraining import Pretraining
from plmflow.training.ranks import ALONE, Rank
from plmflow.training.run import LaunchSpec, Run
from plmflow.training.stopping import Stopped, StopRequests
from plmflow.training.trainer import Trainer
from plmflow.training.validation import validate


def train_as_rank(launch: LaunchSpec, stop: StopRequests, rank: Rank = ALONE) -> None:
    device = claim_device(launch.allocation, rank.local_number)
    launch.run.folder.mkdir(exist_ok=True)
    training_module = resolve_name(launch.training_module)(launch, device, rank)
    collect_as_usual()
    try:
        Trainer(launch.run, training_module, device, rank, stop).finish(launch.pause_at)
    except Stopped:
        rank.leave()
        raise
    rank.leave()


def pretraining(
    launch: LaunchSpec, device: torch.device, rank: Rank, kind: type[Pretraining] = Pretraining
) -> Pretraining:
    def monitor(model: Encoder) -> Row:
        assert launch.validation and isinstance(launch.run, Run)
        folder, seed = launch.validation
        length = launch.run.phase.validation_length
        measured = validate(model, ValidationSet(folder).sequences(), seed, device, rank, length)
        return {f"validation/{name}": measured[name] for name in ("perplexity", "accuracy")}

    assert isinstance(launch.run, Run)
    return kind(launch.run, device, rank, monitor if launch.validation else None)
