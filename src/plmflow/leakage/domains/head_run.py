"""A head's training, in a folder named by everything that decides its weights."""

from dataclasses import dataclass
from pathlib import Path

from plmflow.core.documents import Document
from plmflow.leakage.config import HeadConfig
from plmflow.leakage.domains.examples import Examples
from plmflow.training.config import TrainingConfig
from plmflow.training.run import Trainable

# Raise this when a change to the code changes what a head learns.
NUMERICS_VERSION = 1

_OPTIMISER = {"betas": (0.9, 0.999), "epsilon": 1e-8, "weight_decay": 0.01, "clip_norm": 1.0}


@dataclass(frozen=True)
class HeadRun(Trainable):
    root: Path
    encoder: Path
    """A checkpoint whose path is named by its contents."""
    pfam: Path
    examples: Examples
    config: HeadConfig
    seed: int
    hardware: TrainingConfig
    """The training settings, of which only those that change no result are used."""

    def description(self) -> Document:
        return {
            "numerics_version": NUMERICS_VERSION,
            "encoder": self.encoder.as_posix(),
            "examples": self.examples.folder.name,
            "settings": {**self.config.model_dump(), **_OPTIMISER, "seed": self.seed},
        }

    @property
    def settings(self) -> TrainingConfig:
        return self.hardware.model_copy(update=_OPTIMISER)

    @property
    def steps(self) -> range:
        return range(self.config.epochs * len(self.examples))

    def learning_rate(self, step: int) -> float:
        return self.config.learning_rate
