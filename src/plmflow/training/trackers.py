"""Sending a run's metrics to TensorBoard or to Weights & Biases."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from plmflow.core.errors import InputError

Track = Callable[[int, dict[str, float]], None]


@contextmanager
def tracking(name: str, folder: Path, steps_done: int) -> Iterator[Track]:
    try:
        import_module(name)
    except ImportError as error:
        cause = f"{name} is not installed here, or is broken ({error})"
        raise InputError("training.trackers", cause, f"Run: pip install {name}") from None
    if name == "wandb":
        import wandb

        tracked = wandb.init(project=os.getenv("WANDB_PROJECT", "plmflow"), id=folder.name, dir=folder, resume="allow")
        try:
            yield lambda step, row: tracked.log(row, step=step)
        finally:
            tracked.finish()
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder / "tensorboard", purge_step=steps_done + 1) as writer:

        def add_scalars(step: int, row: dict[str, float]) -> None:
            for tag, value in row.items():
                writer.add_scalar(tag, value, step)

        yield add_scalars
