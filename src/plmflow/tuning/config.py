"""The settings of the hyperparameter search."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from plmflow.core.settings import Deciding, Settings
from plmflow.pipeline.study import Study
from plmflow.training.config import TrainingSections


class SearchConfig(Settings):
    random_trials: Deciding[PositiveInt] = 8
    """The number of trials that are drawn at random."""
    bayesian_trials: Deciding[NonNegativeInt] = 8
    """The number of trials that Optuna's TPE sampler then proposes, each from all those before it."""
    trial_steps: Deciding[PositiveInt | None] = None
    """The number of steps that a trial is trained for. By default it is half a task."""
    finalists: Deciding[PositiveInt] = 4
    """How many of the best trials are trained further."""
    tasks: Deciding[PositiveInt] = 2
    """How many tasks the finalists finish, counted from the first that the method acts on."""
    seed: Deciding[NonNegativeInt] = 0
    """The seed of the proposals."""

    @model_validator(mode="after")
    def _check_finalists(self) -> Self:
        if self.finalists > (trials := self.random_trials + self.bayesian_trials):
            raise ValueError(f"finalists ({self.finalists}) should be no more than the trials ({trials})")
        return self


class TuningSections(TrainingSections):
    search: SearchConfig = Field(default_factory=SearchConfig)


TuningStudy = Study[TuningSections]
