"""Named tensors, and writing them to a safetensors file."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from plmflow.core.atomic import replacing_from_folder
from plmflow.core.checksums import BLANK, embed_checksum
from plmflow.core.errors import PlmflowError

Tensors = dict[str, Tensor]


def copied_to_cpu(tensors: Mapping[str, Tensor]) -> Tensors:
    """Copy the tensors to the CPU. Under ZeRO they are all views of one buffer, which must not be saved whole."""
    return {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}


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
