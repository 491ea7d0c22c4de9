"""A line of numbers for each step, with no gap and no repeat however often the run is resumed."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from plmflow.core.errors import InputError
from plmflow.training.run import METRICS

Row = dict[str, float | None]


class Metrics:
    def __init__(self, folder: Path, first_step: int, steps_kept: int, trackers: Sequence[str]) -> None:
        """Lines after the first `steps_kept` are of steps that were lost, and are cut."""
        self._stack = ExitStack()
        self._trackers = [self._start(name, folder, first_step + steps_kept) for name in trackers]
        self._file = self._stack.enter_context((folder / METRICS).open("a+b"))
        self._file.seek(0)
        for _ in range(steps_kept):
            self._file.readline()
        self._file.truncate(self._file.tell())

    def write(self, step: int, row: Row) -> None:
        self._file.write(json.dumps({"step": step, **row}).encode() + b"\n")
        self._file.flush()
        for track in self._trackers:
            track(step, {name: value for name, value in row.items() if value is not None})

    def sync(self) -> None:
        """Call before saving a state, which must never be ahead of this file."""
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._stack.close()

    def _start(self, name: str, folder: Path, steps_done: int) -> Callable[[int, dict[str, float]], None]:
        try:
            if name == "wandb":
                import wandb

                tracked = wandb.init(
                    project=os.getenv("WANDB_PROJECT", "plmflow"), id=folder.name, dir=folder, resume="allow"
                )
                self._stack.callback(tracked.finish)
                return lambda step, row: tracked.log(row, step=step)
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            raise InputError("training.trackers", f"{name} is not installed", f"Run: pip install {name}") from None
        writer = self._stack.enter_context(SummaryWriter(folder / "tensorboard", purge_step=steps_done + 1))

        def add_scalars(step: int, row: dict[str, float]) -> None:
            for tag, value in row.items():
                writer.add_scalar(tag, value, step)

        return add_scalars
