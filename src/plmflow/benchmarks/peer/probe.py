"""Training a task's head, on vectors that are computed once or on a copy of the encoder that is fine-tuned too."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from plmflow.benchmarks.inference import by_protein, device_of, embed_each, pack, tokenise
from plmflow.benchmarks.peer.metrics import score_of
from plmflow.benchmarks.peer.tasks import NO_LABEL, ProbeSettings, Task
from plmflow.core.errors import PlmflowError
from plmflow.core.messages import Progress
from plmflow.models.encoder import Encoder
from plmflow.models.packing import Packed

_NON_STANDARD = re.compile(r"[^ACDEFGHIKLMNPQRSTVWY]")


@dataclass(frozen=True)
class Batch:
    """The head's inputs and targets, with a row for each example or for each residue."""

    features: Tensor
    targets: Tensor
    lengths: list[int]
    """The number of each protein's rows, in a task with a label for each residue."""


def residue_vectors(model: Encoder, packed: Packed, pooled: bool) -> list[Tensor]:
    """Return each residue's vector after the final norm, without the start and end tokens."""
    proteins = [vectors[1:-1] for vectors in by_protein(packed, model.embeddings(packed))]
    return [vectors.mean(dim=0) for vectors in proteins] if pooled else proteins


class Split:
    """A task's split, for which the encoder runs on each batch."""

    def __init__(self, task: Task, settings: ProbeSettings, examples: pa.Table) -> None:
        self._task, self._settings = task, settings
        # TorchDrug, which PEER uses, reads every non-standard residue as glycine.
        self._proteins = [[_NON_STANDARD.sub("G", text) for text in pair] for pair in examples["proteins"].to_pylist()]
        self._targets = examples["target"].to_pylist()

    def __len__(self) -> int:
        return len(self._targets)

    def batch(self, model: Encoder, rows: Tensor, generator: torch.Generator) -> Batch:
        chosen = rows.tolist()
        sequences = [sequence for row in chosen for sequence in self._proteins[row]]
        windows = [self._window(len(sequence), generator) for sequence in sequences]
        tokens = [tokenise(text[window], model.alphabet) for text, window in zip(sequences, windows, strict=True)]
        vectors = residue_vectors(model, pack(model, tokens), pooled=not self._task.is_per_residue)
        return self._join(vectors, chosen, windows, device_of(model))

    def _window(self, length: int, generator: torch.Generator) -> slice:
        spare = length - self._settings.truncation if self._settings.random_window else 0
        start = int(torch.randint(spare + 1, (), generator=generator)) if spare > 0 else 0
        return slice(start, start + self._settings.truncation)

    def _join(self, vectors: list[Tensor], rows: Sequence[int], windows: list[slice], device: torch.device) -> Batch:
        if not self._task.is_per_residue:
            targets = torch.tensor([self._targets[row] for row in rows], device=device)
            return Batch(torch.stack(vectors).view(len(rows), -1).to(device), targets, [])
        labels = [self._targets[row][window] for row, window in zip(rows, windows, strict=True)]
        return Batch(torch.cat(vectors).to(device), torch.tensor([*chain(*labels)], device=device), [*map(len, labels)])


class FrozenSplit(Split):
    """A task's split, for which the encoder runs only once."""

    def __init__(self, task: Task, settings: ProbeSettings, examples: pa.Table, model: Encoder, label: str) -> None:
        super().__init__(task, settings, examples)
        sequences = [sequence[: settings.truncation] for proteins in self._proteins for sequence in proteins]
        pooled = not task.is_per_residue
        self._vectors = embed_each(model, sequences, lambda packed: residue_vectors(model, packed, pooled), label)
        self._whole = self._join(self._vectors, range(len(self)), [], device_of(model)) if pooled else None

    def batch(self, model: Encoder, rows: Tensor, generator: torch.Generator) -> Batch:
        if self._whole:
            return Batch(self._whole.features[rows], self._whole.targets[rows], [])
        chosen = rows.tolist()
        windows = [slice(self._settings.truncation)] * len(chosen)
        return self._join([self._vectors[row] for row in chosen], chosen, windows, device_of(model))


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
        """Train the head, keep the weights of the first epoch that validated best, and return that epoch's number."""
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
        """Return each example's `target` and `prediction`."""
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
