"""Named tensors, and the files that hold them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from plmflow.core.atomic import replacing_from_folder
from plmflow.core.checksums import BLANK, embed_checksum
from plmflow.core.errors import InputError, PlmflowError, first_line

Tensors = dict[str, Tensor]


def copied_to_cpu(tensors: Mapping[str, Tensor]) -> Tensors:
    """Copy the tensors to the CPU. Under ZeRO they are all views of one buffer, which must not be saved whole."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


def read_tensors(paths: Iterable[Path]) -> Tensors:
    """Read a checkpoint's shards. A pickle is read only by torch's restricted loader, which runs none of its code."""
    tensors: Tensors = {}
    for path in paths:
        try:
            is_safe = path.suffix == ".safetensors"
            shard = load_file(path) if is_safe else torch.load(path, map_location="cpu", weights_only=True)
        except UnpicklingError:
            remedy = "If it is whole and you trust it, load it yourself and save it with safetensors."
            raise InputError(path, "it is damaged, or holds code, which plmflow does not run", remedy) from None
        # A damaged pickle fails in any number of ways.
        except Exception as error:
            raise InputError(path, f"it cannot be read ({first_line(error)})", "Copy or download it again.") from None
        if not isinstance(shard, dict) or not all(isinstance(tensor, Tensor) for tensor in shard.values()):
            raise InputError(path, "it holds more than named tensors", "Save only the model's state_dict() in it.")
        tensors |= shard
    return tensors


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file. A `checksums.BLANK` in the metadata becomes the file's checksum."""
    try:
        with replacing_from_folder(path) as draft:
            save_file(tensors, draft, metadata)
            if any(BLANK in text for text in (metadata or {}).values()):
                embed_checksum(draft)
    except SafetensorError as error:
        remedy = "Free disk space and run again; the last save is kept."
        raise PlmflowError(path, f"it cannot be written ({error})", remedy) from None
