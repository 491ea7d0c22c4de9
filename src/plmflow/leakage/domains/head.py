"""PSALM's classifier of residues, and its stored form.

With all of Pfam, a residue has 72,229 logits, so they are only ever made for a few residues at a time.
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import linear, relu

from plmflow.core.checksums import checked, write_checksum
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError, first_line
from plmflow.leakage.domains.head_loss import HeadLoss
from plmflow.leakage.domains.states import Family, class_count
from plmflow.leakage.domains.transitions import TRANSITIONS, Transitions
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.encoder import Encoder
from plmflow.models.tensors import copied_to_cpu, write_tensors

MANIFEST, WEIGHTS = "head.json", "head.safetensors"

_LOGITS_AT_ONCE = 1 << 26


class Head(nn.Module):
    def __init__(self, width: int, classes: int, norm_epsilon: float) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, 2 * width)
        self.ln1 = nn.LayerNorm(2 * width, norm_epsilon)
        self.fc2 = nn.Linear(2 * width, 2 * width)
        self.ln2 = nn.LayerNorm(2 * width, norm_epsilon)
        self.fc3 = nn.Linear(2 * width, classes)
        self.residues_at_once = max(1, _LOGITS_AT_ONCE // classes)
        self.loss = HeadLoss()

    @classmethod
    def on(cls, encoder: Encoder, families: int) -> "Head":
        return cls(encoder.config.width, class_count(families), encoder.config.norm_epsilon)

    def initialise(self, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        for layer in (self.fc1, self.fc2, self.fc3):
            nn.init.xavier_uniform_(layer.weight, generator=generator)
            nn.init.zeros_(layer.bias)

    def features(self, embeddings: Tensor) -> Tensor:
        """What the last layer reads."""
        features: Tensor = self.ln2(relu(self.fc2(self.ln1(relu(self.fc1(embeddings))))))
        return features

    def forward(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        """The summed cross-entropy."""
        with torch.autocast(embeddings.device.type, torch.bfloat16, enabled=self.loss.in_bf16):
            features = self.features(embeddings)
        return self.loss(features, self.fc3, classes)

    def best_classes(self, features: Tensor) -> Tensor:
        return torch.cat([self.fc3(piece).argmax(-1) for piece in features.split(self.residues_at_once)])

    def logits_of(self, features: Tensor, classes: Tensor) -> Tensor:
        return linear(features, self.fc3.weight[classes], self.fc3.bias[classes])

    def probabilities_of(self, features: Tensor, classes: Tensor) -> Tensor:
        """Among all the classes."""
        return torch.cat([self.fc3(piece).softmax(-1)[:, classes] for piece in features.split(self.residues_at_once)])


@dataclass(frozen=True)
class StoredHead:
    """All that annotating needs. It names its encoder by a path from its own folder."""

    head: Head
    encoder: Encoder
    families: list[Family]
    transitions: Transitions

    @classmethod
    def load(cls, folder: Path) -> "StoredHead":
        if not (folder / MANIFEST).is_file():
            remedy = "Give the folder that the key 'head' of a result in results/leakage names."
            raise InputError(folder, f"there is no {MANIFEST} here", remedy)
        stored = read_document(folder / MANIFEST, "head")
        checkpoint_folder = (folder / stored["encoder"]).resolve()
        if not checkpoint_folder.is_dir():
            remedy = f"Put it back, or correct 'encoder' in {folder / MANIFEST}."
            raise InputError(checkpoint_folder, "the head's encoder should be here, and is not", remedy)
        encoder = load_checkpoint(checkpoint_folder)
        families = [Family(**family) for family in stored["families"]]
        head = Head.on(encoder, len(families))
        try:
            head.load_state_dict(load_file(checked(folder / WEIGHTS)))
            return cls(head, encoder, families, Transitions.load(folder))
        except (SafetensorError, RuntimeError, ValueError, FileNotFoundError) as error:
            cause = f"its {WEIGHTS} or {TRANSITIONS} is damaged, or does not fit the encoder ({first_line(error)})"
            raise InputError(folder, cause, "Restore the folder, or delete it to train the head again.") from None


def save_head(folder: Path, head: Head, encoder: Path, families: Sequence[Family], transitions: Transitions) -> None:
    write_tensors(folder / WEIGHTS, copied_to_cpu(head.state_dict()))
    write_checksum(folder / WEIGHTS)
    transitions.save(folder)
    manifest = {
        "encoder": os.path.relpath(encoder.resolve(), folder.resolve()),
        "families": list(map(asdict, families)),
    }
    write_document(folder / MANIFEST, "head", manifest)
