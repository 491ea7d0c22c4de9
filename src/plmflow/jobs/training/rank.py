"""What each training process does."""

from pkgutil import resolve_name

import torch

from plmflow.corpus.validation_set import ValidationSet
from plmflow.evaluation.validation import validate
from plmflow.jobs.collector import collect_as_usual
from plmflow.jobs.training.launch import Order
from plmflow.models.encoder import Encoder
from plmflow.training.device import claim_device
from plmflow.training.metrics import Row
from plmflow.training.pretraining import Pretraining
from plmflow.training.ranks import ALONE, Rank
from plmflow.training.run import Run
from plmflow.training.stopping import Stopped, StopRequests
from plmflow.training.trainer import Trainer


def train_as_rank(order: Order, stop: StopRequests, rank: Rank = ALONE) -> None:
    device = claim_device(order.allocation, rank.local_number)
    order.run.folder.mkdir(exist_ok=True)
    course = resolve_name(order.course)(order, device, rank)
    collect_as_usual()
    try:
        Trainer(order.run, course, device, rank, stop).finish(order.pause_at)
    except Stopped:
        rank.leave()
        raise
    rank.leave()


def pretraining(order: Order, device: torch.device, rank: Rank, kind: type[Pretraining] = Pretraining) -> Pretraining:
    def monitor(model: Encoder) -> Row:
        assert order.validation
        folder, seed = order.validation
        measured = validate(model, ValidationSet(folder).sequences(), seed, device, rank)
        return {f"validation/{name}": measured[name] for name in ("perplexity", "accuracy")}

    assert isinstance(order.run, Run)
    return kind(order.run, device, rank, monitor if order.validation else None)
