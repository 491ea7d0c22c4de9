"""Training a task's head, and in the fine-tuned regime a copy of the encoder with it."""

import copy
import math
from collections.abc import Mapping

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from plmflow.benchmarks.inference import device_of
from plmflow.benchmarks.peer.features import Batch, Split
from plmflow.benchmarks.peer.metrics import score_of
from plmflow.benchmarks.peer.tasks import NO_LABEL, ProbeSettings, Task
from plmflow.core.errors import PlmflowError
from plmflow.core.messages import Progress
from plmflow.models.encoder import Encoder

_ENCODER_RATE_SHARE = 0.1
_VALIDATIONS = 10


class Probe:
    def __init__(self, model: Encoder, task: Task, settings: ProbeSettings, tunes_encoder: bool, seed: int) -> None:
        self._task = task
        self._settings = settings
        self._generator = torch.Generator().manual_seed(seed)
        self._encoder = copy.deepcopy(model).requires_grad_() if tunes_encoder else model
        self._head = _new_head(task, settings, model.config.width, seed).to(device_of(model))
        self._learning = nn.ModuleList([self._head, self._encoder] if tunes_encoder else [self._head])

    def fit(self, splits: Mapping[str, Split]) -> int:
        """Ends with the weights of the first epoch that validated best, and gives its number."""
        settings, train = self._settings, splits["train"]
        rates = (settings.learning_rate, settings.learning_rate * _ENCODER_RATE_SHARE)
        groups = [{"params": part.parameters(), "lr": rate} for part, rate in zip(self._learning, rates, strict=False)]
        optimiser = torch.optim.Adam(groups, fused=True)
        progress = Progress(f"PEER {self._task.name}", settings.epochs)
        best_merit, best_epoch, best_weights = -math.inf, 0, {}
        for epoch in range(1, settings.epochs + 1):
            for rows in torch.randperm(len(train), generator=self._generator).split(settings.batch_size):
                optimiser.zero_grad()
                self._loss(train.batch(self._encoder, rows, self._generator)).backward()
                optimiser.step()
            if epoch % math.ceil(settings.epochs / _VALIDATIONS) == 0 or epoch == settings.epochs:
                merit = self._merit(splits["valid"])
                if merit > best_merit or not best_epoch:
                    best_merit = merit
                    best_epoch = epoch
                    best_weights = copy.deepcopy(self._learning.state_dict())
            progress.update(epoch, f"epoch {epoch}")
        self._learning.load_state_dict(best_weights)
        return best_epoch

    @torch.no_grad()
    def predict(self, split: Split) -> pa.Table:
        """Each example's `target` and `prediction`."""
        targets, predictions = [], []
        for rows in torch.arange(len(split)).split(self._settings.batch_size):
            batch = split.batch(self._encoder, rows, self._generator)
            outputs = self._head(batch.features)
            if not outputs.isfinite().all():
                raise PlmflowError(
                    f"PEER {self._task.name}", "training diverged", "Lower benchmarks.peer.learning_rate."
                )
            targets += _by_example(batch.targets, batch)
            predictions += _by_example(outputs.argmax(dim=1) if self._task.classes else outputs[:, 0], batch)
        return pa.table({"target": targets, "prediction": predictions})

    def _loss(self, batch: Batch) -> Tensor:
        outputs = self._head(batch.features)
        if not self._task.classes:
            return mse_loss(outputs[:, 0], batch.targets)
        labelled = (batch.targets != NO_LABEL).sum().clamp(min=1)
        return cross_entropy(outputs, batch.targets, ignore_index=NO_LABEL, reduction="sum") / labelled

    def _merit(self, split: Split) -> float:
        score = score_of(self._task, self.predict(split))
        return -math.inf if score is None else score if self._task.higher_is_better else -score


def _new_head(task: Task, settings: ProbeSettings, width: int, seed: int) -> nn.Module:
    inputs = 2 * width if task.is_pair else width
    outputs = task.classes or 1
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if not settings.has_hidden_layer:
            return nn.Linear(inputs, outputs)
        return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def _by_example(values: Tensor, batch: Batch) -> list[object]:
    return [protein.tolist() for protein in values.cpu().split(batch.lengths)] if batch.lengths else values.tolist()
