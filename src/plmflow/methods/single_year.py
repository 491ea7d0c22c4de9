"""The baseline of common practice: a new model for each release."""

from plmflow.methods.continual import Continual


class SingleYear(Continual):
    continues = False
