"""The ways of training on a history. Each is one file; the trainer knows none by name."""

from plmflow.methods.base import Method, Term
from plmflow.methods.continual import Continual
from plmflow.methods.replay import Replay
from plmflow.methods.single_year import SingleYear

__all__ = ["METHODS", "Method", "Term"]

METHODS: dict[str, type[Method]] = {"continual": Continual, "replay": Replay, "single_year": SingleYear}
