"""A model as a folder that `transformers` opens without plmflow."""

import shutil
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.models.checkpoint import load_checkpoint, write_checkpoint
from plmflow.models.files import expects_whole, read_config
from plmflow.use.card import model_card
from plmflow.use.origin import Origin


def export_model(checkpoint: Path, name: str, origin: Origin, folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(folder, "it exists already, and export-model overwrites nothing", "Name a new folder.")
    model = load_checkpoint(checkpoint)
    weights, config, files = model.standalone()
    draft = (folder := folder.resolve()).with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        write_checkpoint(model, draft, weights, config | _framing_of(checkpoint) | {"simulated": origin.is_simulated})
        parameters = sum(parameter.numel() for parameter in model.parameters())
        card = model_card(folder.name, name, checkpoint, parameters, origin, has_code=bool(files))
        for file, text in {**files, "README.md": card}.items():
            (draft / file).write_text(text, encoding="utf-8")
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _framing_of(checkpoint: Path) -> dict[str, bool]:
    """A published model's copy would otherwise pass for one of ours, whose crops are cut."""
    return {"frame_as_whole": True} if expects_whole(checkpoint, read_config(checkpoint).max_length) else {}
