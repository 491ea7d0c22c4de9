"""What the continual methods are measured against. The plan gives each its own years."""

from plmflow.methods.base import Method, Term


class SingleYear(Method):
    """Train a new model for each release, as is common practice."""

    continues = False


class Joint(Method):
    """Train a new model on every release so far, for as many steps as a continual one has taken."""

    continues = False

    def terms(self) -> list[Term]:
        return [Term("union")]


class FirstYear(Method):
    """Train on the first release alone, for as many steps as a continual model has taken (CoPeP, Table 2)."""
