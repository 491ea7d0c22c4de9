"""The section `experiments`, and the config that each of its entries stands for."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.core.settings import Change, Deciding, KeyPath, SettingsFile, leaves
from plmflow.figures.config import FigureSections
from plmflow.models.config import SHAPE_KEYS

MAIN = "main"
MOST_EXPERIMENTS = 100
# These are the keys of the config that act on a year's result.
SECTIONS = (
    *("releases", "sources", "datasets", "ledger", "validation", "decontamination", "data", "seeds", "model"),
    *("training", "from_year", "methods", "search", "benchmarks", "exposure"),
)
_GRID = "grid"
_PLAIN = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_NUMBER = re.compile(r"[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
_LONGEST_NAME = 200


def _check_name(name: str) -> str:
    if not _PLAIN.fullmatch(name):
        raise ValueError(f"{name!r} should be up to 64 letters, digits, '.', '-' and '_'")
    if name == MAIN:
        raise ValueError(f"'{MAIN}' stands for the study itself, so an experiment should have another name")
    return name


Name = Annotated[str, BeforeValidator(str), AfterValidator(_check_name)]


class ExperimentSections(FigureSections):
    experiments: Deciding[dict[Name, dict[str, Any] | None]] = Field(default_factory=dict)
    """Under a name of yours, the settings that differ from the main study's. Under `grid`, a key may have a list."""


def experiments_in(file: SettingsFile, config: ExperimentSections) -> dict[str, SettingsFile]:
    """Return the config of each experiment, and of each point of a grid. Its `experiments` has only its own entry."""
    found: dict[str, SettingsFile] = {}
    for entry, settings in config.experiments.items():
        within = ("experiments", entry)
        fixed = list(_changes({key: of for key, of in (settings or {}).items() if key != _GRID}, within, file))
        axes = _axes((settings or {}).get(_GRID) or {}, (*within, _GRID), file)
        if len(found) + math.prod(map(len, axes)) > MOST_EXPERIMENTS:
            cause = f"there are over {MOST_EXPERIMENTS} experiments, counting each point of a grid"
            raise InputError(file.place_of(within), cause, "Try fewer values, or remove those that are done with.")
        for point in product(*axes):
            name = "-".join([entry, *(_word_for(change.value) for change in point)])
            if name in found or len(name) > _LONGEST_NAME:
                cause = f"the name {name[:_LONGEST_NAME]} is {'taken already' if name in found else 'too long'}"
                raise InputError(file.place_of(within), cause, "List each value once, or rename the experiment.")
            changes = [*fixed, *(part for change in point for part in _parts_of(change))]
            _require_each_once(changes, file)
            named = dict.fromkeys(
                change.keys[1] for change in changes if change.keys[0] == "methods" and change.keys[1:]
            )
            # Naming a method, or a section, with nothing under it changes none of its settings.
            kept = [change for change in changes if not _only_names(change, file)]
            own_entry = Change(("experiments",), {entry: {"methods": named}}, within)
            found[name] = file.changed([*_implied_by(kept, config), *kept, own_entry])
    return found


def entry_of(config: ExperimentSections) -> tuple[str, list[str]]:
    """Return the name that an experiment has in the main config, and the methods that it is about."""
    ((entry, settings),) = config.experiments.items()
    return entry, list((settings or {})["methods"] or config.methods or ["continual"])


def _changes(settings: Mapping[str, Any], within: KeyPath, file: SettingsFile) -> Iterator[Change]:
    for typed, value in leaves(settings).items():
        keys = (*typed[0].split("."), *typed[1:])
        if keys[0] not in SECTIONS:
            cause = f"'{keys[0]}' is not a key that an experiment can change"
            raise InputError(file.place_of((*within, typed[0])), cause, suggest(keys[0], [*SECTIONS, _GRID]))
        yield Change(keys, value, (*within, *typed))


def _axes(grid: object, within: KeyPath, file: SettingsFile) -> list[list[Change]]:
    remedy = "Write it as 'grid: {training.learning_rate: [3e-4, 1e-3]}'."
    if not isinstance(grid, Mapping):
        raise InputError(file.place_of(within), "it should be a section of keys, each with a list", remedy)
    axes = []
    for change in _changes(grid, within, file):
        if not isinstance(change.value, list) or not change.value:
            raise InputError(file.place_of(change.typed_at), "it should be a list of the values to try", remedy)
        axes.append([change._replace(value=value) for value in change.value])
    return axes


def _parts_of(change: Change) -> list[Change]:
    """Flatten a grid's value that is itself a section."""
    parts = leaves({change.keys[-1]: change.value}, change.keys[:-1])
    return [Change(keys, value, change.typed_at) for keys, value in parts.items()]


def _require_each_once(changes: list[Change], file: SettingsFile) -> None:
    seen = set()
    for change in changes:
        if change.keys in seen:
            raise InputError(file.place_of(change.typed_at), "this key is set twice", "Keep one of the two.")
        seen.add(change.keys)


def _only_names(change: Change, file: SettingsFile) -> bool:
    is_a_heading = len(change.keys) == 1 or (change.keys[0] == "methods" and len(change.keys) == 2)
    is_there = any(keys[: len(change.keys)] == change.keys for keys in leaves(file.values))
    return is_a_heading and is_there and change.value in (None, {})


def _implied_by(changes: list[Change], config: ExperimentSections) -> Iterator[Change]:
    """Clear the main study's settings that would otherwise undo or forbid these changes."""
    for keys, _, typed_at in changes:
        if keys == ("training", "batch_size"):
            yield Change(("training", "batch_tokens"), None, typed_at)
        elif keys == ("model", "size"):
            yield from (Change(("model", key), None, typed_at) for key in SHAPE_KEYS)
        elif keys[0] == "model" and keys[-1] in SHAPE_KEYS and config.model.size:
            yield from (Change(("model", key), getattr(config.model, key), typed_at) for key in SHAPE_KEYS)
            yield Change(("model", "size"), None, typed_at)


def _word_for(value: object) -> str:
    """Name a grid's value. A number has one name however it is typed, and what cannot be in a path has a digest."""
    if isinstance(value, list):
        return "_".join(map(_word_for, value)) or "none"
    text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
    text = f"{float(text):.12g}" if _NUMBER.fullmatch(text) else text
    return text if _PLAIN.fullmatch(text) else fingerprint(str(value))[:6]
