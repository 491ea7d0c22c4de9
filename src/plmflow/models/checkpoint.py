"""A checkpoint: `config.json` and `model.safetensors`, in the published model's layout."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from plmflow.core.atomic import build_once
from plmflow.core.config import ModelConfig
from plmflow.core.documents import read_document, write_document
from plmflow.models.amplify import INIT_RANGE, NORM_EPSILON, Amplify

CONFIG, WEIGHTS = "config.json", "model.safetensors"

_PUBLISHED_NAMES = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "intermediate_size": "intermediate_size",
    "max_length": "max_length",
}


def save_checkpoint(model: Amplify, folder: Path) -> None:
    config = {
        "model_type": "AMPLIFY",
        **{published: getattr(model.config, ours) for ours, published in _PUBLISHED_NAMES.items()},
        "vocab_size": len(model.alphabet),
        "pad_token_id": 0,
        "norm_eps": NORM_EPSILON,
        "embedding_init_range": INIT_RANGE,
        "decoder_init_range": INIT_RANGE,
    }

    def fill(draft: Path) -> None:
        write_document(draft / CONFIG, "checkpoint", config)
        save_file(model.state_dict(), draft / WEIGHTS, metadata={"format": "pt"})

    build_once(folder, fill)


def load_checkpoint(folder: Path) -> Amplify:
    config = read_document(folder / CONFIG, "checkpoint")
    model = Amplify(ModelConfig(**{ours: config[published] for ours, published in _PUBLISHED_NAMES.items()}))
    model.load_state_dict(load_file(folder / WEIGHTS))
    return model
