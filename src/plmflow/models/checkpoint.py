"""Saving and loading a checkpoint, in the published model's layout."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, write_document
from plmflow.core.errors import InputError
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.files import CONFIG, PUBLISHED_SIZES, WEIGHTS, locate, read_config, read_published, weight_files
from plmflow.models.tensors import Tensors, copied_to_cpu, read_tensors, write_tensors

log = logging.getLogger(__name__)

_CLASSIFIER = re.compile(r"(classifier|score)\..*")
_MOST_NAMES = 3


def build_model(config: ModelConfig) -> Encoder:
    model: Encoder = ARCHITECTURES[config.architecture].encoder(config)
    return model


def save_checkpoint(model: Encoder, folder: Path) -> None:
    build_once(folder, lambda draft: write_checkpoint(model, draft, model.published_weights()))


def write_checkpoint(model: Encoder, folder: Path, weights: Tensors, more_config: Document | None = None) -> None:
    sizes = {published: getattr(model.config, ours) for ours, published in PUBLISHED_SIZES.items()}
    framing = {"frame_as_whole": True} if model.config.frame_as_whole else {}
    config = {**model.published_config(), **sizes, "vocab_size": model.alphabet.rows, **framing, **(more_config or {})}
    write_document(folder / CONFIG, "checkpoint", config)
    write_tensors(folder / WEIGHTS, copied_to_cpu(weights), {"format": "pt"})
    for name, text in model.tokenizer_files().items():
        (folder / name).write_text(text, encoding="utf-8")


def load_checkpoint(name: Path | str, needs_head: bool = True) -> Encoder:
    """Load a model from a folder or from a name on the hub. Without `needs_head`, its logits may mean nothing."""
    folder = locate(str(name))
    model, stored = build_model(read_config(folder)), read_tensors(weight_files(folder))
    classifier = [name for name in stored if _CLASSIFIER.fullmatch(name)]
    try:
        found = model.in_saved_layout({name: tensor for name, tensor in stored.items() if name not in classifier})
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(folder, f"its tensors do not fit its config ({error})", "Check the checkpoint.") from None
    expected = model.published_weights()
    head = {name: tensor for name, tensor in expected.items() if name.startswith(model.head_prefix)}
    if not head.keys() & found.keys():
        model.refusal = _headless(folder, model.head_prefix, bool(classifier))
        found |= head
    if needs_head:
        require_head(model)
    _require_fit(folder, found, expected)
    if classifier:
        log.info("%s: only the encoder is used, and not %s", name, _some(classifier))
    model.load_state_dict(model.own_weights(found))
    return model


def require_head(model: Encoder) -> None:
    if model.refusal:
        raise InputError(*model.refusal)


def _headless(folder: Path, prefix: str, is_a_classifier: bool) -> tuple[Path, str, str]:
    classes = ", ".join(map(str, read_published(folder).get("architectures") or []))
    kind = ("a classifier" if is_a_classifier else "a bare encoder") + (f" ({classes})" if classes else "")
    remedy = "It can be used for embeddings, PEER and DGEB. To predict residues, give the model that it was made from."
    return folder, f"it is {kind}, with no masked-LM head: {prefix}* is absent", remedy


def _require_fit(folder: Path, found: Tensors, expected: Tensors) -> None:
    shared = [name for name in expected if name in found]
    faults = {
        "it lacks {}": [name for name in expected if name not in found],
        "plmflow's model has no place for {}": [name for name in found if name not in expected],
        "the shape differs for {}": [name for name in shared if found[name].shape != expected[name].shape],
        "there are no real numbers in {}": [name for name in shared if not found[name].is_floating_point()],
    }
    if details := "; ".join(text.format(_some(names)) for text, names in faults.items() if names):
        is_untied = "lm_head.decoder.weight" in found.keys() - expected.keys()
        remedy = "If its head is untied, set tie_word_embeddings to false." if is_untied else "Check the checkpoint."
        raise InputError(folder, f"it does not fit its config: {details}", remedy)


def _some(names: Collection[str]) -> str:
    others = len(names) - _MOST_NAMES
    return ", ".join(sorted(names)[:_MOST_NAMES]) + (f" and {others} more" if others > 0 else "")
