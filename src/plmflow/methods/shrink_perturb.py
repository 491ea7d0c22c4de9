"""Shrink and perturb (CoPeP, section 4.2): each later task starts from a mix of the weights and new ones."""

from typing import Annotated

from plmflow.core.values import Fraction
from plmflow.methods.base import Method, Range, Task


class ShrinkPerturb(Method):
    shrink: Annotated[Fraction, Range(0, 0.9)] = 0.310430229773085
    """The factor by which the weights are multiplied."""
    noise: Annotated[Fraction, Range(0, 1)] = 0.713412708958246
    """How much of a new draw from the initialisation is added."""

    def start_task(self, task: Task) -> None:
        for name, fresh in task.fresh_weights().items():
            task.weights[name] = self.shrink * task.weights[name] + self.noise * fresh
