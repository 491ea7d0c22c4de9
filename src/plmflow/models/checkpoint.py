"""A checkpoint: `config.json` and `model.safetensors`, in the published model's layout."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from plmflow.core.atomic import build_once
from plmflow.core.documents import write_document
from plmflow.core.errors import InputError
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig
from plmflow.models.encoder import Encoder
from plmflow.models.files import CONFIG, PUBLISHED_SIZES, WEIGHTS, locate, read_config
from plmflow.models.tensors import copied_to_cpu, write_tensors


def build_model(config: ModelConfig) -> Encoder:
    model: Encoder = ARCHITECTURES[config.architecture].encoder(config)
    return model


def save_checkpoint(model: Encoder, folder: Path) -> None:
    sizes = {published: getattr(model.config, ours) for ours, published in PUBLISHED_SIZES.items()}

    def fill(draft: Path) -> None:
        write_document(
            draft / CONFIG, "checkpoint", {**model.published_config(), **sizes, "vocab_size": len(model.alphabet)}
        )
        write_tensors(draft / WEIGHTS, copied_to_cpu(model.published_weights()), {"format": "pt"})
        for name, text in model.tokenizer_files().items():
            (draft / name).write_text(text)

    build_once(folder, fill)


def load_checkpoint(name: Path | str) -> Encoder:
    """Load a model from a folder or from a name on the hub."""
    folder = locate(str(name))
    model = build_model(read_config(folder))
    try:
        model.load_state_dict(model.own_weights(load_file(folder / WEIGHTS)))
    except (SafetensorError, RuntimeError, KeyError) as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(folder / WEIGHTS, f"it does not fit its config ({detail})", "Check the checkpoint.") from None
    return model
