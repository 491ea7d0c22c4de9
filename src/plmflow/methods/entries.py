"""From the config's `methods` to recipes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from plmflow.core.errors import InputError, suggest
from plmflow.core.settings import Settings, SettingsFile
from plmflow.methods.base import Method
from plmflow.methods.baselines import FirstYear
from plmflow.methods.recipe import METHODS, Part, Recipe
from plmflow.methods.user_code import blaming_user_code


class Entry(Settings):
    """The keys that any entry of `methods` may have beside its hyperparameters."""

    like: str = ""
    """Makes this a variant of another method, with that one's settings unless they are given here."""
    combine: tuple[str, ...] = ()
    """Makes this all of these methods at once, each with its own settings."""
    file: str = ""
    """Makes this the method that a Python file of yours defines."""
    compute_matched: bool | None = None
    """Share one batch between the terms, in proportion to their weights, rather than draw one for each."""
    tuned: bool | None = None
    """Take the hyperparameters from the search."""
    ranges: dict[str, tuple[float, float]] = {}  # noqa: RUF012 (pydantic copies it)
    """For any hyperparameter, the lowest and the highest value that the search tries."""


def read_recipes(
    entries: Mapping[str, Mapping[str, Any] | None], file: SettingsFile, read_code: Callable[[str], str]
) -> dict[str, Recipe]:
    """Every built-in method, and the config's own."""

    def code_of(path: str, keys: tuple[str, ...]) -> str:
        try:
            return read_code(path)
        except InputError as error:
            raise InputError(f"{file.place_of((*keys, 'file'))}, {path}", error.cause, error.remedy) from None

    def recipe_of(name: str, users: tuple[str, ...]) -> Recipe:
        keys, given = ("methods", name), dict(entries.get(name) or {})
        place = file.place_of(keys)
        if name in users:
            raise InputError(place, "it is defined by way of itself", "Break the circle of 'like' and 'combine'.")
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
            raise InputError(place, "this name cannot be a file's", "Use up to 64 letters, digits, '.', '-' and '_'.")
        if name not in entries and name not in METHODS:
            remedy = suggest(name, dict.fromkeys([*METHODS, *entries]))
            raise InputError(file.place_of(("methods", users[-1])), f"there is no method '{name}'", remedy)
        entry = file.parse(Entry, {key: given.pop(key) for key in Entry.model_fields if key in given}, keys)
        _require_one_origin(name, entry, place)
        if entry.combine:
            recipe = _combined([recipe_of(other, (*users, name)) for other in entry.combine], place)
            if given or entry.ranges:
                raise InputError(place, "a combination has no hyperparameters of its own", "Set them on its methods.")
        else:
            own = Part(entry.file, code=code_of(entry.file, keys)) if entry.file else Part(name)
            recipe = recipe_of(entry.like, (*users, name)) if entry.like else Recipe((own,))
            if given or entry.ranges or len(recipe.parts) == 1:
                recipe = replace(recipe, parts=(_configured(recipe, given, entry, file, keys),))
        switches = {"compute_matched": entry.compute_matched, "is_tuned": entry.tuned}
        recipe = replace(recipe, **{key: value for key, value in switches.items() if value is not None})  # type: ignore[arg-type]
        if recipe.is_tuned and not (recipe.ranges and recipe.continues):
            raise InputError(place, "it has nothing to search", "Remove 'tuned', or give a continual method 'ranges'.")
        return recipe

    return {name: recipe_of(name, ()) for name in dict.fromkeys([*METHODS, *entries])}


def _require_one_origin(name: str, entry: Entry, place: str) -> None:
    origins = [key for key in ("like", "combine", "file") if getattr(entry, key)]
    if name in METHODS and origins:
        raise InputError(place, f"a built-in method cannot have '{origins[0]}'", "Give your own another name.")
    if name not in METHODS and not origins:
        remedy = f"{suggest(name, METHODS)} A new one needs 'like', 'combine' or 'file'."
        raise InputError(place, "there is no such method", remedy)
    if len(origins) > 1:
        raise InputError(place, f"it has both '{origins[0]}' and '{origins[1]}'", "Keep one.")


def _configured(recipe: Recipe, given: dict[str, Any], entry: Entry, file: SettingsFile, keys: tuple[str, ...]) -> Part:
    if len(recipe.parts) > 1:
        raise InputError(
            file.place_of(keys), "a combination has no hyperparameters of its own", "Set them on its methods."
        )
    part = recipe.parts[0]
    for name in part.kind.model_fields.keys() & Entry.model_fields.keys():
        raise InputError(part.source, f"a hyperparameter cannot be called '{name}'", "Rename it.")
    for name in part.kind.model_fields.keys() & Method.__class_vars__:
        raise InputError(part.source, f"its annotation makes '{name}' a hyperparameter", f"Write it as: {name} = ...")
    for name in (given.keys() | entry.ranges.keys()) - part.kind.model_fields.keys():
        known = [*part.kind.model_fields, *Entry.model_fields]
        raise InputError(file.place_of((*keys, name)), "there is no such key", suggest(name, known))
    values = {**part.values, **given}
    if part.kind.__init__ is not Method.__init__:
        _try_own_constructor(part.kind, values)
    file.parse(part.kind, values, keys)
    for name, (low, high) in entry.ranges.items():
        if low >= high:
            raise InputError(file.place_of((*keys, "ranges", name)), "it is empty", "Give [lowest, highest].")
        for end in (low, high):
            file.parse(part.kind, values | {name: end}, (*keys, "ranges"))
    return replace(part, values=values, own_ranges={**part.own_ranges, **entry.ranges})


def _try_own_constructor(kind: type[Method], values: dict[str, Any]) -> None:
    """Its faults are the file's. A bad value is the config's, and is left for that to report."""
    with blaming_user_code():
        try:
            kind(**values)
        except ValidationError as errors:
            if errors.errors()[0]["type"] == "frozen_instance":
                raise


def _combined(recipes: list[Recipe], place: str) -> Recipe:
    if any(recipe.is_tuned for recipe in recipes):
        raise InputError(place, "one of its methods is tuned", "Set 'tuned' on the combination instead.")
    whole = Recipe(tuple(part for recipe in recipes for part in recipe.parts), any(r.compute_matched for r in recipes))
    if len({part.name for part in whole.parts}) < len(whole.parts):
        raise InputError(place, "it has one method twice", "Combine different methods.")
    if not whole.continues or whole.is_a(FirstYear):
        raise InputError(place, "a baseline cannot be combined", "Combine methods that follow the releases.")
    return whole
