"""What each training process does."""

from plmflow.corpus.validation_set import ValidationSet
from plmflow.evaluation.validation import validate
from plmflow.jobs.launch import Order
from plmflow.models.encoder import Encoder
from plmflow.training.device import claim_device
from plmflow.training.metrics import Row
from plmflow.training.ranks import Rank
from plmflow.training.stopping import StopRequests
from plmflow.training.trainer import Trainer


def train_as_rank(order: Order, stop: StopRequests, rank: Rank | None = None) -> None:
    rank = rank or Rank()
    device = claim_device(order.allocation, rank.local_number)

    def monitor(model: Encoder) -> Row:
        assert order.validation
        folder, seed = order.validation
        measured = validate(model, ValidationSet(folder).sequences(), seed, device)
        return {f"validation/{name}": measured[name] for name in ("perplexity", "accuracy")}

    order.run.folder.mkdir(exist_ok=True)
    Trainer(order.run, device, rank, stop, monitor if order.validation else None).finish()
