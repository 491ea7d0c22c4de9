"""Random labels (CoPeP, section 4.3): removed records are trained on with targets drawn at random."""

from typing import TYPE_CHECKING, Annotated

from plmflow.core.values import Fraction
from plmflow.methods.base import Batch, Method, Range, Term

if TYPE_CHECKING:
    from torch import Tensor


class RandomLabels(Method):
    weight: Annotated[Fraction, Range(0, 1)] = 0.00176366392582128
    """The weight of the forget set's loss."""

    def terms(self) -> list[Term]:
        return [Term("release"), Term("forget", self.weight, _against_random_targets)]


def _against_random_targets(batch: Batch) -> "Tensor":
    vocabulary = batch.logits.shape[-1]
    return batch.cross_entropy((batch.noise * vocabulary).long())
