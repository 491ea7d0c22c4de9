"""Sequential training (CoPeP, section 4.1): each whole release in turn."""

from plmflow.methods.base import Method, Term


class Continual(Method):
    def terms(self) -> list[Term]:
        return [Term("release")]
