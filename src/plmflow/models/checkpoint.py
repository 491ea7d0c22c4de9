"""A checkpoint: `config.json` and `model.safetensors`, in the published model's layout."""

import json
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from plmflow.core.atomic import build_once
from plmflow.core.config import ModelConfig
from plmflow.core.documents import write_document
from plmflow.core.errors import InputError
from plmflow.models.amplify import Amplify, Amplify32
from plmflow.models.encoder import Encoder
from plmflow.models.esm2 import Esm2
from plmflow.models.files import CONFIG, PUBLISHED_SIZES, WEIGHTS, locate, read_config
from plmflow.models.tensors import copied_to_cpu, write_tensors

_ARCHITECTURES: dict[str, type[Amplify | Esm2]] = {"amplify": Amplify, "amplify_32": Amplify32, "esm2": Esm2}


def build_model(config: ModelConfig) -> Encoder:
    return _ARCHITECTURES[config.architecture](config)


def save_checkpoint(model: Encoder, folder: Path) -> None:
    sizes = {published: getattr(model.config, ours) for ours, published in PUBLISHED_SIZES.items()}

    def fill(draft: Path) -> None:
        write_document(
            draft / CONFIG, "checkpoint", {**model.published_config(), **sizes, "vocab_size": len(model.alphabet)}
        )
        write_tensors(draft / WEIGHTS, copied_to_cpu(model.published_weights()), {"format": "pt"})
        if isinstance(model, Esm2):
            (draft / "vocab.txt").write_text("\n".join(model.alphabet.tokens))
            (draft / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "EsmTokenizer"}))

    build_once(folder, fill)


def load_checkpoint(name: Path | str) -> Encoder:
    """From a folder or a name on the hub."""
    folder = locate(str(name))
    model = build_model(read_config(folder))
    try:
        model.load_state_dict(model.own_weights(load_file(folder / WEIGHTS)))
    except (SafetensorError, RuntimeError, KeyError) as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(folder / WEIGHTS, f"it does not fit its config ({detail})", "Check the checkpoint.") from None
    return model
