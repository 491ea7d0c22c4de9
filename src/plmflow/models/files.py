"""Finding a checkpoint's files, in a folder or on the Hugging Face hub, and reading its config."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from plmflow.core import paths
from plmflow.core.checksums import checked, checksum_of
from plmflow.core.documents import Document, read_document
from plmflow.core.errors import InputError, PlmflowError, first_line
from plmflow.core.fingerprint import fingerprint
from plmflow.core.settings import cause_of
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.config import CheckpointConfig
from plmflow.models.vocabulary import TOKENIZER_FILES, read_vocabulary

CONFIG, WEIGHTS = "config.json", "model.safetensors"

PUBLISHED_SIZES = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "intermediate_size": "intermediate_size",
}

_PICKLED, _INDEX, _ADAPTER = "pytorch_model.bin", ".index.json", "adapter_config.json"
# This is the order in which `transformers` looks for them.
_WEIGHT_FILES = (WEIGHTS, WEIGHTS + _INDEX, _PICKLED, _PICKLED + _INDEX)
_ALWAYS_REQUIRED = {"is_decoder": False, "is_causal": False, "quantization_config": None, "rope_scaling": None}
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<folder>\w[\w./-]*))?(@(?P<revision>[\w./-]+))?")


def locate(name: str) -> Path:
    """Find a folder, or else fetch `owner/model[/subfolder][@revision]`."""
    folder = Path(name).expanduser()
    on_hub = _HUB_NAME.fullmatch(name)
    if on_hub and not folder.exists() and not Path(folder.parts[0]).is_dir():
        folder = _download(name, **on_hub.groupdict())
    if folder.is_file():
        remedy = "Give its folder, which must have a config.json. For a result, give the folder under 'checkpoint'."
        raise InputError(name, "it is a file, not a checkpoint", remedy)
    if (folder / _ADAPTER).exists():
        remedy = "Merge it into its base with PEFT's merge_and_unload(), and save that to another folder."
        raise InputError(name, f"it has an {_ADAPTER}, and plmflow applies no adapters", remedy)
    require_sound(folder, CONFIG, *([] if any((folder / file).exists() for file in _WEIGHT_FILES) else [WEIGHTS]))
    if not (folder / CONFIG).is_file():
        raise InputError(name, f"there is no {CONFIG} here", "Give a checkpoint's folder, or a name on the hub.")
    require_sound(folder, *(file.name for file in files_of(folder)))
    return folder


def revision_of(folder: Path) -> str | None:
    """Return the commit of a checkpoint that is in the hub client's cache."""
    found = re.search(r"/models--[^/]+/snapshots/([0-9a-f]{40})(/|$)", str(folder))
    return found[1] if found else None


def weight_files(folder: Path) -> list[Path]:
    """List the one file of weights, or all its shards."""
    if not (first := next((folder / name for name in _WEIGHT_FILES if (folder / name).is_file()), None)):
        cause = f"there is no {WEIGHTS} or {_PICKLED} here, whole or in shards"
        raise InputError(folder, cause, "Give a checkpoint's folder, or a name on the hub.")
    if not first.name.endswith(_INDEX):
        return [first]
    try:
        shards = [folder / Path(name).name for name in sorted({*json.loads(first.read_bytes())["weight_map"].values()})]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(first, "it lists no shards", "Copy or download the checkpoint again.") from None
    for shard in (shard for shard in shards if not shard.is_file()):
        raise InputError(shard, f"this shard is missing, and {first.name} lists it", "Copy or download it again.")
    return shards


def files_of(folder: Path) -> list[Path]:
    """List all the files that decide what a checkpoint computes."""
    small = (folder / name for name in (CONFIG, WEIGHTS + _INDEX, _PICKLED + _INDEX, *TOKENIZER_FILES))
    return [*filter(Path.is_file, small), *weight_files(folder)]


def require_sound(folder: Path, *files: str) -> None:
    """Check the checksums of a checkpoint in the store. A copy elsewhere is its owner's to change."""
    if f"/{paths.STORE}/" in f"{folder.absolute()}/":
        for file in files:
            checked(folder / file)


def _download(name: str, repository: str, folder: str | None, revision: str | None) -> Path:
    # The hub's client is slow to import, and is needed only here.
    from huggingface_hub import snapshot_download

    def fetch(*patterns: str) -> Path:
        within = [str(Path(folder or "", pattern)) for pattern in patterns]
        return Path(snapshot_download(repository, revision=revision, allow_patterns=within), folder or "")

    try:
        found = fetch(CONFIG, _ADAPTER, *TOKENIZER_FILES, WEIGHTS, WEIGHTS + _INDEX, "model-*.safetensors")
        return found if any(found.glob("*.safetensors")) else fetch("pytorch_model*.bin*")
    # The hub's client raises its own errors and those of whichever HTTP library it uses.
    except Exception as error:
        raise PlmflowError(
            name,
            f"it is not a folder here, and the hub did not give it ({first_line(error)})",
            "Check the name and the network, or download it to a folder with 'hf download'.",
        ) from None


def checkpoint_digest(folder: Path) -> str:
    """Hash all that decides what a checkpoint computes. Its copy and its scores are stored under this digest."""
    files = weight_files(locate(str(folder.absolute())))
    return fingerprint(*map(checksum_of, files), read_config(folder).shape())


def read_published(folder: Path) -> Document:
    """Return `config.json` as it is."""
    require_sound(folder, CONFIG)
    try:
        published = dict(json.loads((folder / CONFIG).read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(folder / CONFIG, f"it is not a config ({error})", "Check the checkpoint.") from None
    if "format_version" in published:
        read_document(folder / CONFIG, "checkpoint")
    return published


def read_config(folder: Path) -> CheckpointConfig:
    try:
        return _from_published(read_published(folder), folder)
    except ValidationError as errors:
        detail = f"{'.'.join(map(str, errors.errors()[0]['loc']))} {cause_of(errors.errors()[0])}".strip()
    except KeyError as error:
        detail = f"it has no {error}"
    except (ValueError, TypeError, AttributeError) as error:
        detail = str(error)
    cause = f"it describes no AMPLIFY, ESM-2 or ESM-C that plmflow can compute ({detail})"
    raise InputError(folder / CONFIG, cause, "Check the checkpoint.")


def _from_published(published: dict[str, Any], folder: Path) -> CheckpointConfig:
    kind = published.get("model_type", "AMPLIFY").lower()
    if not (names := [name for name, architecture in ARCHITECTURES.items() if architecture.model_type == kind]):
        raise ValueError(f"model_type is {kind}")
    rows = published["vocab_size"]
    name = min(names, key=lambda name: ARCHITECTURES[name].alphabet.rows != rows)
    architecture = ARCHITECTURES[name]
    for option, value in {**_ALWAYS_REQUIRED, **architecture.required_options}.items():
        if published.get(option) is not None and str(published[option]).lower() != str(value).lower():
            raise ValueError(f"{option} is {published[option]}")
    options = architecture.read_options(published)
    sizes = {ours: published[theirs] for ours, theirs in PUBLISHED_SIZES.items() if ours not in options}
    config = CheckpointConfig.model_validate(
        {
            "architecture": name,
            "vocabulary": read_vocabulary(folder, architecture.alphabet, rows),
            **{key: published.get(key) for key in ("rope_theta", "frame_as_whole")},
            **sizes,
            **options,
        }
    )
    if options.get("token_dropout") and published.get("mask_token_id") not in (None, config.alphabet.mask):
        raise ValueError(f"mask_token_id is {published['mask_token_id']}, and <mask> is token {config.alphabet.mask}")
    return config


def expects_whole(folder: Path, length: int) -> bool:
    """Tell whether a checkpoint has met inputs of this many tokens only as whole proteins."""
    config = read_config(folder)
    if "format_version" in read_published(folder):
        return bool(config.frame_as_whole) or length < config.max_length
    return length < ARCHITECTURES[config.architecture].shortest_cut_crop
