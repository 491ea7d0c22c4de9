"""Hare and Tortoise (CoPeP, section 4.2): the weights are now and then set back to their moving average."""

from typing import Annotated

from pydantic import PositiveInt

from plmflow.core.values import Fraction
from plmflow.methods.base import Method, Range, Task


class HareTortoise(Method):
    acts_on_first_task = True

    momentum: Annotated[Fraction, Range(0.5, 1)] = 0.931247906596137
    """The share of the slow weights that a step keeps."""
    reset_steps: Annotated[PositiveInt, Range(10, 10_000, log=True)] = 559
    """The weights are set to the slow ones at every multiple of this step."""

    def start_task(self, task: Task) -> None:
        if not task.state:
            task.state.update({name: weight.clone() for name, weight in task.weights.items()})

    def after_step(self, task: Task) -> None:
        for name, slow in task.state.items():
            slow.lerp_(task.weights[name], 1 - self.momentum)
        if task.step % self.reset_steps == 0:
            task.weights.update(task.state)
