"""Temporally weighted replay (CoPeP, section 4.1): new records, and old ones by how long they have lasted."""

from typing import Annotated, Literal

from plmflow.core.values import Fraction
from plmflow.methods.base import Method, Range, Term


class Replay(Method):
    weight: Annotated[Fraction, Range(0, 1)] = 0.357495045651384
    """The replay term's share of the loss: the paper's lambda, from its Table 3."""
    new_data: Literal["novel", "added"] = "novel"
    """The set that the other term draws from. `added` also holds the records that came back."""

    def terms(self) -> list[Term]:
        return [Term(self.new_data, 1 - self.weight), Term("replay", self.weight)]
