"""Reading the config's `methods`, and catching mistakes that would otherwise train quietly as another method."""

import ast
import inspect
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from plmflow.core.errors import InputError, suggest
from plmflow.core.settings import Settings, SettingsFile
from plmflow.methods.base import Method
from plmflow.methods.baselines import FirstYear
from plmflow.methods.config import METHODS, Component, MethodConfig
from plmflow.methods.user_code import blaming_user_code

log = logging.getLogger(__name__)


class Entry(Settings):
    """The keys that any entry of `methods` may have beside its hyperparameters."""

    like: str = ""
    """Makes this a variant of the named method, with that one's settings unless they are given here."""
    combine: tuple[str, ...] = ()
    """Makes this all of the named methods at once, each with its own settings."""
    file: str = ""
    """Makes this the method that a Python file of yours defines."""
    compute_matched: bool | None = None
    """Whether the terms share one batch, in proportion to their weights, rather than draw one each."""
    tuned: bool | None = None
    """Whether to take the hyperparameters from the search."""
    ranges: dict[str, tuple[float, float]] = {}  # noqa: RUF012 (pydantic copies it)
    """For any hyperparameter, the lowest and the highest value that the search tries."""


def read_methods(
    entries: Mapping[str, Mapping[str, Any] | None], file: SettingsFile, read_code: Callable[[str], str]
) -> dict[str, MethodConfig]:
    """Return every built-in method, and the config's own."""

    def code_of(path: str, keys: tuple[str, ...]) -> str:
        try:
            return read_code(path)
        except InputError as error:
            raise InputError(f"{file.place_of((*keys, 'file'))}, {path}", error.cause, error.remedy) from None

    def config_of(name: str, users: tuple[str, ...]) -> MethodConfig:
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
            method_config = _combined([config_of(other, (*users, name)) for other in entry.combine], place)
            if given or entry.ranges:
                raise InputError(place, "a combination has no hyperparameters of its own", "Set them on its methods.")
        else:
            own = Component(entry.file, code=code_of(entry.file, keys)) if entry.file else Component(name)
            method_config = config_of(entry.like, (*users, name)) if entry.like else MethodConfig((own,))
            if given or entry.ranges or len(method_config.components) == 1:
                method_config = replace(
                    method_config, components=(_configured(method_config, given, entry, file, keys),)
                )
        switches = {"compute_matched": entry.compute_matched, "is_tuned": entry.tuned}
        method_config = replace(method_config, **{key: value for key, value in switches.items() if value is not None})  # type: ignore[arg-type]
        if method_config.is_tuned and not (method_config.ranges and method_config.continues):
            raise InputError(place, "it has nothing to search", "Remove 'tuned', or give a continual method 'ranges'.")
        return method_config

    return {name: config_of(name, ()) for name in dict.fromkeys([*METHODS, *entries])}


def _require_one_origin(name: str, entry: Entry, place: str) -> None:
    origins = [key for key in ("like", "combine", "file") if getattr(entry, key)]
    if name in METHODS and origins:
        raise InputError(place, f"a built-in method cannot have '{origins[0]}'", "Give your own another name.")
    if name not in METHODS and not origins:
        remedy = f"{suggest(name, METHODS)} A new one needs 'like', 'combine' or 'file'."
        raise InputError(place, "there is no such method", remedy)
    if len(origins) > 1:
        raise InputError(place, f"it has both '{origins[0]}' and '{origins[1]}'", "Keep one.")


def _configured(
    method_config: MethodConfig, given: dict[str, Any], entry: Entry, file: SettingsFile, keys: tuple[str, ...]
) -> Component:
    if len(method_config.components) > 1:
        raise InputError(
            file.place_of(keys), "a combination has no hyperparameters of its own", "Set them on its methods."
        )
    component = method_config.components[0]
    for name in component.kind.model_fields.keys() & Entry.model_fields.keys():
        raise InputError(component.source, f"a hyperparameter cannot be called '{name}'", "Rename it.")
    for name in component.kind.model_fields.keys() & Method.__class_vars__:
        raise InputError(
            component.source, f"its annotation makes '{name}' a hyperparameter", f"Write it as: {name} = ..."
        )
    for name in (given.keys() | entry.ranges.keys()) - component.kind.model_fields.keys():
        known = [*component.kind.model_fields, *Entry.model_fields]
        raise InputError(file.place_of((*keys, name)), "there is no such key", suggest(name, known))
    values = {**component.values, **given}
    if component.kind.__init__ is not Method.__init__:
        _try_own_constructor(component.kind, values)
    file.parse(component.kind, values, keys)
    for name, (low, high) in entry.ranges.items():
        if low >= high:
            raise InputError(file.place_of((*keys, "ranges", name)), "it is empty", "Give [lowest, highest].")
        for end in (low, high):
            file.parse(component.kind, values | {name: end}, (*keys, "ranges"))
    return replace(component, values=values, own_ranges={**component.own_ranges, **entry.ranges})


def _try_own_constructor(kind: type[Method], values: dict[str, Any]) -> None:
    """Report a fault of the constructor as the file's. A bad value is left to be reported as the config's."""
    with blaming_user_code():
        try:
            kind(**values)
        except ValidationError as errors:
            if errors.errors()[0]["type"] == "frozen_instance":
                raise


def _combined(method_configs: list[MethodConfig], place: str) -> MethodConfig:
    if any(method_config.is_tuned for method_config in method_configs):
        raise InputError(place, "one of its methods is tuned", "Set 'tuned' on the combination instead.")
    whole = MethodConfig(
        tuple(component for method_config in method_configs for component in method_config.components),
        any(r.compute_matched for r in method_configs),
    )
    if len({component.name for component in whole.components}) < len(whole.components):
        raise InputError(place, "it has one method twice", "Combine different methods.")
    if not whole.continues or whole.is_a(FirstYear):
        raise InputError(place, "a baseline cannot be combined", "Combine methods that follow the releases.")
    return whole


_CALLED = ("terms", "first_terms", "start_task", "after_step")


def lint_method(component: Component) -> None:
    kind = component.kind
    acts = any(getattr(kind, name) is not getattr(Method, name) for name in _CALLED)
    is_continual = not acts and kind.continues and not issubclass(kind, FirstYear)
    for name in _never_called(kind, component.code) if component.code else []:
        cause = f"nothing calls {component.name}.{name}"
        if nearest := get_close_matches(name, _CALLED, n=1):
            remedy = f"Did you mean '{nearest[0]}'?"
        else:
            remedy = f"plmflow calls {', '.join(_CALLED)}; a loss acts once terms() gives it as Term(..., loss=...)."
        if is_continual and (nearest or "loss" in name):
            raise InputError(component.source, f"{cause}, so it would train exactly as 'continual' does", remedy)
        log.warning("%s: %s. %s", component.source, cause, remedy)


def _never_called(kind: type[Method], code: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(code)))
    if any(isinstance(node, ast.Name) and node.id == "getattr" for node in nodes):
        return []
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    # A class's body may use a function by its name, as in `after_step = shrink`.
    bodies = (line for node in nodes if isinstance(node, ast.ClassDef) for line in node.body)
    assigned = (node for line in bodies if isinstance(line, ast.Assign | ast.AnnAssign) for node in ast.walk(line))
    used |= {node.id for node in assigned if isinstance(node, ast.Name)}
    # A decorator, such as a validator's, may be what calls a function.
    plain = [node.name for node in nodes if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    imported = [base for base in kind.__mro__ if base.__module__ != kind.__module__]
    own = [name for name in dict.fromkeys(plain) if inspect.isfunction(getattr(kind, name, None))]
    return [name for name in own if name not in used and not any(hasattr(base, name) for base in imported)]
