"""The settings that are in force in each year, once `from_year` is laid over the config."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.core.settings import KeyPath, SettingsFile
from plmflow.corpus.config import DataConfig
from plmflow.models.config import ModelConfig
from plmflow.training.config import TrainingConfig, TrainingSections, YearChanges


@dataclass(frozen=True)
class Recipe:
    model: ModelConfig
    training: TrainingConfig
    data: DataConfig


def recipes_of(config: TrainingSections, years: Sequence[str], file: SettingsFile | None = None) -> dict[str, Recipe]:
    """Return each year's settings. With the config's `file`, an error names its line."""
    file = file or SettingsFile(paths.CONFIG)
    for year in (year for year in config.from_year if year not in years):
        remedy = f"{suggest(year, years)} A new one is a line in {config.releases}."
        raise InputError(file.place_of(("from_year", year)), f"there is no year '{year}'", remedy)
    recipes, recipe = {}, Recipe(config.model, config.training, config.data)
    _check_mix(recipe.data, config, file, ())
    for year in years:
        if year in config.from_year:
            recipe = _changed(recipe, config.from_year[year], file, ("from_year", year))
            _check_mix(recipe.data, config, file, ("from_year", year))
        recipes[year] = recipe
    return recipes


def _changed(before: Recipe, changes: YearChanges, file: SettingsFile, within: KeyPath) -> Recipe:
    for key, typed in changes.model.items():
        if key in ModelConfig.model_fields and key != "max_length" and not _is_same(typed, getattr(before.model, key)):
            remedy = "Only max_length can change. For another model, start another study."
            cause = f"the model of the year before cannot be continued with another {key}"
            raise InputError(file.place_of((*within, "model", key)), cause, remedy)
    if changes.training.get("schedule", before.training.schedule) != before.training.schedule:
        cause = "the learning rate would jump from one schedule to the other"
        raise InputError(file.place_of((*within, "training", "schedule")), cause, "Use one schedule for all years.")
    if changes.training.get("optimizer", before.training.optimizer) != before.training.optimizer:
        cause = "one optimiser cannot go on from the state of the other"
        raise InputError(file.place_of((*within, "training", "optimizer")), cause, "Use one for all years.")
    training = before.training.model_dump() | _implied_by(changes.training, before.training) | changes.training
    return Recipe(
        file.parse(ModelConfig, before.model.model_dump() | changes.model, (*within, "model")),
        file.parse(TrainingConfig, training, (*within, "training")),
        file.parse(DataConfig, before.data.model_dump() | changes.data, (*within, "data")),
    )


def _is_same(typed: object, value: object) -> bool:
    with suppress(ValueError):
        return float(str(typed)) == value
    return str(typed).lower() == str(value).lower()


def _implied_by(changes: Mapping[str, Any], before: TrainingConfig) -> dict[str, Any]:
    """Return the settings that would otherwise undo or forbid these changes."""
    implied: dict[str, Any] = {"batch_tokens": None} if "batch_size" in changes else {}
    # Values that are no numbers are reported with the others.
    with suppress(ValueError, TypeError):
        steps, decay = (int(float(changes.get(key, getattr(before, key)))) for key in ("steps", "decay_steps"))
        implied["warmup_steps"] = max(0, min(before.warmup_steps, steps - decay))
    return implied | ({"cosine_steps": None} if "steps" in changes else {})


def _check_mix(data: DataConfig, config: TrainingSections, file: SettingsFile, within: KeyPath) -> None:
    for name in (name for name in data.mix if name not in config.datasets):
        remedy = suggest(name, config.datasets) if config.datasets else "Give its source under 'datasets'."
        raise InputError(file.place_of((*within, "data", "mix", name)), f"there is no dataset '{name}'", remedy)
