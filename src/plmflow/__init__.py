"""Continual pretraining of protein language models, as a Snakemake workflow."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plmflow.use.model import Model

__version__ = "0.3.0"


def load(model: str | Path) -> "Model":
    """Load a checkpoint's folder, a name on the hub, or a result's name such as `2024/replay`."""
    # Importing plmflow must not wait for torch.
    from plmflow.use.model import Model

    return Model(model)
