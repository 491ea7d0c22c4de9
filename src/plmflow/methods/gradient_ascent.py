"""Gradient ascent (CoPeP, section 4.3): the loss on removed records is subtracted."""

from typing import Annotated

from plmflow.core.values import Fraction
from plmflow.methods.base import Method, Range, Term


class GradientAscent(Method):
    weight: Annotated[Fraction, Range(0, 1)] = 0.0150798214665966
    """How much of the forget set's loss is subtracted."""

    def terms(self) -> list[Term]:
        return [Term("release"), Term("forget", -self.weight)]
