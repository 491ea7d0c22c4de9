"""Finding a checkpoint's two files, in a folder or on the Hugging Face hub, and reading its config."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from plmflow.core import paths
from plmflow.core.checksums import checked, checksum_of
from plmflow.core.documents import read_document
from plmflow.core.errors import InputError, PlmflowError, first_line
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import ModelConfig

CONFIG, WEIGHTS = "config.json", "model.safetensors"

PUBLISHED_SIZES = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "intermediate_size": "intermediate_size",
}

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<folder>\w[\w./-]*))?(@(?P<revision>[\w./-]+))?")


def locate(name: str) -> Path:
    """Find a folder, or else fetch `owner/model[/subfolder][@revision]`. No pickle is ever read."""
    folder = Path(name).expanduser()
    on_hub = _HUB_NAME.fullmatch(name)
    if on_hub and not folder.exists() and not Path(folder.parts[0]).is_dir():
        return _download(name, **on_hub.groupdict())
    if folder.suffix == ".json" and folder.is_file():
        raise InputError(
            name, "it is a file, not a checkpoint", "For a result, give the folder under 'checkpoint' in it."
        )
    require_sound(folder, CONFIG, WEIGHTS)
    for file in (CONFIG, WEIGHTS):
        if not (folder / file).is_file():
            raise InputError(name, f"there is no {file} here", "Give a checkpoint's folder, or a name on the hub.")
    return folder


def require_sound(folder: Path, *files: str) -> None:
    """Check the checksums of a checkpoint in the store. A copy elsewhere is its owner's to change."""
    if f"/{paths.STORE}/" in f"{folder.absolute()}/":
        for file in files:
            checked(folder / file)


def _download(name: str, repository: str, folder: str | None, revision: str | None) -> Path:
    # The hub's client is slow to import, and is needed only here.
    from huggingface_hub import hf_hub_download

    try:
        files = [hf_hub_download(repository, file, subfolder=folder, revision=revision) for file in (CONFIG, WEIGHTS)]
    # The hub's client raises its own errors and those of whichever HTTP library it uses.
    except Exception as error:
        raise PlmflowError(
            name,
            f"it is not a folder here, and the hub did not give it ({first_line(error)})",
            "Check the name and the network, or download its config.json and model.safetensors to a folder.",
        ) from None
    return Path(files[0]).parent


def checkpoint_digest(folder: Path) -> str:
    """Hash all that decides what a checkpoint computes. Its copy and its scores are stored under this digest."""
    require_sound(folder, WEIGHTS)
    return fingerprint(checksum_of(folder / WEIGHTS), read_config(folder).shape())


def read_config(folder: Path) -> ModelConfig:
    require_sound(folder, CONFIG)
    path = folder / CONFIG
    try:
        published = json.loads(path.read_bytes())
        if "format_version" in published:
            read_document(path, "checkpoint")
        return _from_published(published)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        detail = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)
        raise InputError(path, f"it describes no AMPLIFY or ESM-2 model ({detail})", "Check the checkpoint.") from None


def _from_published(published: dict[str, Any]) -> ModelConfig:
    kind = published.get("model_type", "AMPLIFY").lower(), published["vocab_size"]
    for name, architecture in ARCHITECTURES.items():
        if kind == (architecture.model_type, len(architecture.alphabet)):
            for option, value in architecture.required_options.items():
                if published.get(option) not in (value, None):
                    raise ValueError(f"{option} is {published[option]}")
            sizes = {ours: published[theirs] for ours, theirs in PUBLISHED_SIZES.items()}
            return ModelConfig.model_validate({"architecture": name, **sizes, **architecture.read_options(published)})
    raise ValueError(f"model_type is {kind[0]} and vocab_size is {kind[1]}")


def checkpoint_files(name: str) -> list[str]:
    """List a checkpoint's files, if it is a folder and not a name on the hub."""
    return [resolve(f"{name}/{file}", Path()) for file in (CONFIG, WEIGHTS)] if name else []
