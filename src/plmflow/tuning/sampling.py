"""The next hyperparameters to try, from Optuna."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from plmflow.core.rng import key_of
from plmflow.methods.base import Range

Values = dict[str, Any]


def propose(
    ranges: Mapping[str, Range], tried: Sequence[tuple[Values, float | None]], seed: int, number: int
) -> Values:
    """At random if nothing is given as tried. A loss of None is a trial that diverged."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    space: dict[str, BaseDistribution] = {
        name: IntDistribution(int(of.low), int(of.high), of.log)
        if of.whole
        else FloatDistribution(of.low, of.high, of.log)
        for name, of in ranges.items()
    }
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(n_startup_trials=1, seed=key_of(seed, number) % 2**32)
    )
    for values, loss in tried:
        study.add_trial(
            optuna.trial.create_trial(params=values, distributions=space, value=math.inf if loss is None else loss)
        )
    return study.ask(space).params
