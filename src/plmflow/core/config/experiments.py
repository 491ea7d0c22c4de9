"""CoPeP's hyperparameter search and side experiments."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from plmflow.core.config.model import ModelConfig
from plmflow.core.config.values import Label
from plmflow.core.settings import Deciding, Settings


class SearchConfig(Settings):
    random_trials: Deciding[PositiveInt] = 8
    """Trials drawn at random."""
    bayesian_trials: Deciding[NonNegativeInt] = 8
    """Trials that Optuna's TPE sampler then proposes, each from all before it."""
    trial_steps: Deciding[PositiveInt | None] = None
    """How long a trial is trained. By default, half a task."""
    finalists: Deciding[PositiveInt] = 4
    """How many of the best trials are trained further."""
    tasks: Deciding[PositiveInt] = 2
    """How many tasks the finalists finish, counted from the first that the method acts on."""
    seed: Deciding[NonNegativeInt] = 0
    """Decides what is proposed."""

    @model_validator(mode="after")
    def _check_finalists(self) -> Self:
        if self.finalists > (trials := self.random_trials + self.bayesian_trials):
            raise ValueError(f"finalists ({self.finalists}) should be no more than the trials ({trials})")
        return self


class IntersectionsConfig(Settings):
    years: Deciding[tuple[Label, ...]] = ()
    """Years and datasets, oldest first. A model is trained on each, and on each pair's intersection."""
    large_pair: Deciding[tuple[Label, Label] | None] = None
    """The two, and their intersection, on which a larger model is trained as well."""
    large_model: ModelConfig = Field(default_factory=lambda: ModelConfig(size="350M"))
    """The larger model, with the keys of `model`. By default, AMPLIFY-350M."""
