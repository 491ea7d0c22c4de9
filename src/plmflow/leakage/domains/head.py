"""PSALM's classifier of residues: its input from the frozen encoder, its layers, its loss and its stored form.

With all of Pfam, a residue has 72,229 logits, so they are only ever made for a few residues at a time.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, pad, relu

from plmflow.core.arrow import offsets_of, unpack_strings
from plmflow.core.checksums import checked, write_checksum
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError, first_line
from plmflow.leakage.domains.examples import WINDOW
from plmflow.leakage.domains.transitions import TRANSITIONS, Family, Transitions, class_count
from plmflow.models.checkpoint import load_checkpoint
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed, to_device
from plmflow.models.tensors import copied_to_cpu, write_tensors
from plmflow.training.fast_path import agrees
from plmflow.training.ranks import Rank

Flags = NDArray[np.bool_]


@torch.no_grad()
def embed(
    encoder: Encoder, sequences: pa.Array, has_start: Flags, has_end: Flags, kernels: Kernels, multiple: int = 1
) -> Tensor:
    """Return each residue's vector after the final norm. The flags say which proteins get which special tokens."""
    residues, residue_offsets = unpack_strings(sequences)
    offsets = offsets_of(np.diff(residue_offsets) + has_start + has_end)
    alphabet = encoder.alphabet
    places = np.arange(len(residues)) + np.repeat(
        offsets[:-1] + has_start - residue_offsets[:-1], np.diff(residue_offsets)
    )
    tokens = np.empty(offsets[-1], np.int64)
    tokens[places] = alphabet.by_byte[residues]
    tokens[offsets[:-1][has_start]], tokens[offsets[1:][has_end] - 1] = alphabet.start, alphabet.end
    device = encoder.frequencies.device
    packed = Packed.filled(tokens, offsets, device, multiple, WINDOW + 2)
    # Nearly every token is wanted, so the last block is run whole, as the others are.
    return encoder.embeddings(packed, kernels=kernels)[to_device(places, device)]


# A GPU's matrix products are several times slower unless every side is a multiple of this.
_ALIGNMENT = 64
# With all of Pfam that is 7,424 residues, whose products far outweigh the adding up of their gradients.
_LOGITS_AT_ONCE_ON_A_GPU = 1 << 29


def _loss_and_slopes(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the summed cross-entropy, and its gradient with respect to the logits."""
    exact = logits.float()
    totals = exact.logsumexp(-1, keepdim=True)
    is_true = torch.arange(logits.shape[1], device=logits.device) == classes[:, None]
    slopes = (exact - totals).exp() - is_true.float()
    return (totals - exact.gather(1, classes[:, None])).sum(), slopes.to(logits.dtype)


@dataclass(frozen=True)
class HeadLoss:
    logits_at_once: int = 1 << 26
    in_bf16: bool = False
    loss_and_slopes: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = _loss_and_slopes

    def compiled(self) -> "HeadLoss":
        whole = torch.compile(_loss_and_slopes, dynamic=False, fullgraph=True)

        def for_any_rows(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
            for tensor in (logits, classes):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
            return whole(logits, classes)

        return replace(self, loss_and_slopes=for_any_rows)

    def __call__(self, features: Tensor, layer: torch.nn.Linear, classes: Tensor) -> Tensor:
        loss: Tensor = _InPieces.apply(features, layer.weight, layer.bias, classes, self)  # type: ignore[no-untyped-call]
        return loss


def choose_loss(layer: torch.nn.Linear, in_bf16: bool, compiles: bool, rank: Rank) -> HeadLoss:
    """Return the loss function, compiled only if that gives the plain loss and gradients on every rank."""
    device = layer.weight.device
    loss = HeadLoss(_LOGITS_AT_ONCE_ON_A_GPU if device.type == "cuda" else HeadLoss.logits_at_once, in_bf16)
    if not compiles:
        return loss
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(100, layer.in_features, generator=generator).to(device)
    classes = torch.randint(layer.out_features, (100,), generator=generator).to(device)

    def with_gradients(value: Tensor) -> list[Tensor]:
        return [value.detach(), *torch.autograd.grad(value, [layer.weight, layer.bias])]

    compiled, expected = loss.compiled(), with_gradients(cross_entropy(layer(features), classes, reduction="sum"))
    is_right = agrees("the compiled loss", lambda: with_gradients(compiled(features, layer, classes)), expected, rank)
    return compiled if is_right else loss


class _InPieces(torch.autograd.Function):
    """A loss that takes each piece's gradients while its logits are at hand, so that those need not be kept."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor, classes: Tensor, how: HeadLoss) -> Tensor:
        dtype, count = torch.bfloat16 if how.in_bf16 else weight.dtype, len(bias)
        # The added classes are impossible, so they change neither the loss nor a gradient.
        wide_weight = pad(weight.to(dtype), (0, 0, 0, -count % _ALIGNMENT))
        wide_bias = pad(bias.to(dtype), (0, -count % _ALIGNMENT), value=-torch.inf)
        loss, gradients = weight.new_zeros(()), [torch.zeros_like(tensor) for tensor in (features, weight, bias)]
        rows = max(1, how.logits_at_once // len(wide_bias) // _ALIGNMENT) * _ALIGNMENT
        for start in range(0, len(classes), rows):
            within = slice(start, start + rows)
            piece = features[within].to(dtype)
            share, slopes = how.loss_and_slopes(torch.addmm(wide_bias, piece, wide_weight.T), classes[within])
            loss += share
            gradients[0][within] = slopes @ wide_weight
            gradients[1] += (slopes.T @ piece)[:count]
            gradients[2] += slopes.sum(0, dtype=bias.dtype)[:count]
        context.gradients = gradients
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in context.gradients), None, None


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
        """Return the vectors that the last layer reads."""
        features: Tensor = self.ln2(relu(self.fc2(self.ln1(relu(self.fc1(embeddings))))))
        return features

    def forward(self, embeddings: Tensor, classes: Tensor) -> Tensor:
        """Return the summed cross-entropy."""
        with torch.autocast(embeddings.device.type, torch.bfloat16, enabled=self.loss.in_bf16):
            features = self.features(embeddings)
        return self.loss(features, self.fc3, classes)

    def best_classes(self, features: Tensor) -> Tensor:
        return torch.cat([self.fc3(piece).argmax(-1) for piece in features.split(self.residues_at_once)])

    def logits_of(self, features: Tensor, classes: Tensor) -> Tensor:
        return linear(features, self.fc3.weight[classes], self.fc3.bias[classes])

    def probabilities_of(self, features: Tensor, classes: Tensor) -> Tensor:
        """Return some classes' probabilities, normalised over all the classes."""
        return torch.cat([self.fc3(piece).softmax(-1)[:, classes] for piece in features.split(self.residues_at_once)])


@dataclass(frozen=True)
class StoredHead:
    """A trained head, with all that annotating needs. It names its encoder by a path from its own folder."""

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
