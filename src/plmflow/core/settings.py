"""Reading YAML as people type it into typed settings, with messages that name the file, the line and the remedy."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from plmflow.core.errors import InputError, suggest
from plmflow.core.locations import read_typed_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 12
MAX_VALUES = 20_000

_BACKSLASH = "Within double quotes a backslash starts an escape, so write a path with / or in single quotes."
_BARE_COLOUR = re.compile(r"\{[^{}\n]*: +#[0-9A-Fa-f]{6}\b")
_AFTER_DECIMAL_COMMA = re.compile(r"(?<=[0-9],)[0-9]+ *[,}]")
# Text copied from a web page has no-break spaces. Within a value, one may be meant.
_LAYOUT_SPACES = re.compile(r"(?:^|(?<=[:,{\[-]))[ \xa0]++|(?<![ \xa0])[ \xa0]++(?=$|#)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"


def compose(path: Path) -> yaml.Node | None:
    text = _LAYOUT_SPACES.sub(lambda spaces: " " * len(spaces[0]), read_typed_text(path, MAX_BYTES))
    try:
        return _Composer(text, path).get_single_node()
    except (ValueError, OverflowError):
        raise InputError(path, "this is not valid YAML (a number or an escape is out of range)", _BACKSLASH) from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "unreadable text"
        remedy = "Write 'key: value', and indent with spaces, not tabs."
        if "escape" in problem:
            remedy = _BACKSLASH
        elif _BARE_COLOUR.search(text):
            remedy = "A '#' starts a comment, so write a colour without it, or in quotes."
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(place, f"this is not valid YAML ({problem})", remedy) from None


def check_size(path: Path, depth: int, values: int) -> None:
    if depth > MAX_DEPTH or values > MAX_VALUES:
        raise InputError(
            path,
            f"its values nest or repeat without end (over {MAX_DEPTH} deep, or over {MAX_VALUES:,} in all)",
            "Check that it is a config, and remove any YAML aliases.",
        )


class _Composer(yaml.BaseLoader):
    """A YAML composer that counts nodes as it goes, since one takes hundreds of times the memory of its text."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._text, self._path, self._depth, self._values = text, path, 0, 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        self._values += not is_key
        check_size(self._path, self._depth, self._values)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._check(node, is_key)
        return node

    def _check(self, node: yaml.Node, is_key: bool) -> None:
        place = f"{self._path}, line {node.start_mark.line + 1}"
        if not isinstance(node, yaml.ScalarNode):
            if is_key:
                raise InputError(place, "a list or a section stands where a key should", "Write 'key: value'.")
        elif node.style == '"' and (odd := _CONTROL.search(node.value)):
            raise InputError(place, f"{node.value[:80]!r} holds the character {odd[0]!r}", _BACKSLASH)
        elif node.style is None and node.value.startswith(tuple(_CURLY_QUOTES)):
            raise InputError(place, f"{node.value[:80]} is in curly quotes", "Use straight ones, or none.")
        elif is_key and _AFTER_DECIMAL_COMMA.match(self._text, node.start_mark.index):
            raise InputError(place, "a comma cuts a number in two", "Write it with a decimal point and no separator.")


KeyPath = tuple[str, ...]
Model = TypeVar("Model", bound=BaseModel)
_Value = TypeVar("_Value")


class Effect(Enum):
    DECIDING = "It can change a result, so it is part of the key of every job that it acts on."
    NEUTRAL = "It changes only how the work is done or what is allowed, and retrains nothing."


# Every field of the config is declared as one of these.
Deciding = Annotated[_Value, Effect.DECIDING]
Neutral = Annotated[_Value, Effect.NEUTRAL]

_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}\.000")
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring = 2, 200


class Settings(BaseModel):
    """A section of settings. Unknown keys are refused, and a key left empty keeps its default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def deciding_beyond(self, handled: set[str]) -> dict[str, Any]:
        """Return the other deciding fields that differ from their defaults, so that a key cannot forget one."""
        names = {name for name, field in type(self).model_fields.items() if Effect.NEUTRAL not in field.metadata}
        return self.model_dump(mode="json", include=names - handled, exclude_defaults=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, values: Any) -> Any:
        if values is None:
            return {}
        if isinstance(values, dict):
            return {key: value for key, value in values.items() if value is not None or key not in cls.model_fields}
        return values

    @field_validator("*", mode="wrap")
    @classmethod
    def _refuse_thousands_points(cls, typed: Any, convert: ValidatorFunctionWrapHandler) -> Any:
        """Refuse 100.000, which would pass for a hundred where much of the world means a hundred thousand."""
        value = convert(typed)
        may_be_a_count = type(value) is int or (type(value) is float and value > 1)
        if may_be_a_count and isinstance(typed, str) and _THOUSANDS_OR_DECIMALS.fullmatch(typed):
            raise ValueError(f"{typed!r} should be written as {value:.0f} or as {value:.0f}000, whichever is meant")
        return value


@dataclass
class SettingsFile:
    """A YAML file whose values stay text until a model types them: YAML itself reads 2015_12 as 201512."""

    path: Path
    values: dict[str, Any] = field(default_factory=dict)
    _lines: dict[KeyPath, int] = field(default_factory=dict)
    _value_count: int = 0

    @classmethod
    def read(cls, path: Path) -> "SettingsFile":
        file = cls(path)
        root = compose(path)
        values = file._convert(root, ()) if root else None
        if not isinstance(values, dict | None):
            raise InputError(path, "it holds no settings", "Write one 'key: value' a line.")
        file.values = values or {}
        return file

    def override(self, overrides: Mapping[str, Any], within: KeyPath = ()) -> None:
        """Lay Snakemake's `--config` and `--configfile` over the file."""
        section = self.values
        for key in within:
            section = section[key]
        for key, value in overrides.items():
            if isinstance(value, Mapping) and isinstance(section.get(str(key)), dict):
                self.override(value, (*within, str(key)))
            else:
                section[str(key)] = value
                self._lines[(*within, str(key))] = 0

    def changed(self, changes: Iterable["Change"]) -> "SettingsFile":
        """Return a copy with other values. An error in one of them names the line that it was typed on."""
        copy = SettingsFile(self.path, deepcopy(self.values), dict(self._lines))
        for keys, value, typed_at in changes:
            section = copy.values
            for key in keys[:-1]:
                if not isinstance(section.get(key), dict):
                    section[key] = {}
                section = section[key]
            section[keys[-1]] = deepcopy(value)
            line = self._line_of(typed_at)
            copy._lines |= {keys[:end]: line for end in range(1, len(keys) + 1)}
        return copy

    def _line_of(self, keys: KeyPath) -> int:
        lines = [self._lines[keys[:end]] for end in range(1, len(keys) + 1) if keys[:end] in self._lines]
        return lines[-1] if lines and 0 not in lines else 0

    def place_of(self, keys: KeyPath) -> str:
        lines = [self._lines[keys[:end]] for end in range(1, len(keys) + 1) if keys[:end] in self._lines]
        if 0 in lines:
            return f"--config or --configfile, {'.'.join(keys)}"
        if not lines:
            return str(self.path)
        is_overridden = any(not line and inner[: len(keys)] == keys for inner, line in self._lines.items())
        return f"{self.path}, line {lines[-1]}, {'.'.join(keys)}" + (", with --config" if is_overridden else "")

    def parse(self, model: type[Model], values: object, within: KeyPath = ()) -> Model:
        try:
            return model.model_validate(values)
        except ValidationError as errors:
            error = errors.errors()[0]
        keys = tuple(str(key) for key in error["loc"] if key != "[key]")
        place = self.place_of((*within, *keys))
        if error["type"] == "extra_forbidden":
            raise InputError(place, "there is no such key", suggest(keys[-1], _keys_at(model, keys[:-1])))
        raise InputError(place, cause_of(error), "Correct it; config/README.md describes every key.")

    def keys_left_empty(self, parsed: BaseModel) -> Iterator[tuple[KeyPath, object]]:
        """Yield each key of the file that has no value, with the default number that it therefore keeps."""
        for keys in self._lines:
            typed: Any = self.values
            value: Any = parsed
            for key in keys:
                typed = typed.get(key, "") if isinstance(typed, dict) else ""
                value = value.get(key) if isinstance(value, dict) else getattr(value, key, None)
            if typed is None and isinstance(value, int | float):
                yield keys, value

    def _convert(self, node: yaml.Node, keys: KeyPath) -> Any:
        self._value_count += 1
        check_size(self.path, len(keys), self._value_count)
        if isinstance(node, yaml.ScalarNode):
            is_null = node.style is None and node.value.lower() in ("", "~", "null")
            return None if is_null else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*keys, str(index))) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(key_node.value)
            if key == "<<" and isinstance(value_node, yaml.MappingNode):
                merged |= self._convert(value_node, (*keys, key))
                continue
            self._lines[(*keys, key)] = key_node.start_mark.line + 1
            if key in mapping:
                raise InputError(self.place_of((*keys, key)), "this key is set twice", "Merge the two.")
            mapping[key] = self._convert(value_node, (*keys, key))
        return merged | mapping


class Change(NamedTuple):
    keys: KeyPath
    value: Any
    typed_at: KeyPath


def leaves(values: Mapping[Any, Any], within: KeyPath = ()) -> dict[KeyPath, Any]:
    """Flatten nested sections. A list is one value, and so is an empty section."""
    found: dict[KeyPath, Any] = {}
    for key, value in values.items():
        keys = (*within, str(key))
        found |= leaves(value, keys) if isinstance(value, Mapping) and value else {keys: value}
    return found


def overrides_as_typed(configfiles: Sequence[Path], config: Mapping[str, Any]) -> dict[str, Any]:
    """Merge Snakemake's `--configfile`s and `--config`. The files are read anew, so that text stays text."""
    merged = SettingsFile(Path())
    for path in configfiles:
        merged.override(SettingsFile.read(path).values)
    merged.override(config)
    return merged.values


def cause_of(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return "a value is missing"
    if error["input"] is None:
        return "it has no value (a '#' starts a comment)"
    plain = {
        "model_type": "be a section of 'key: value' lines",
        "dict_type": "be a section of 'key: value' lines",
        "tuple_type": "be a list, such as [a, b]",
        "string_type": "be text, so put it in quotes",
    }
    expectation = plain.get(error["type"]) or error["msg"].partition("should ")[2] or error["msg"]
    return f"{_BRIEF.repr(error['input'])} should {expectation.partition(', unable')[0]}"


def _keys_at(annotation: Any, keys: KeyPath) -> list[str]:
    for key in keys:
        is_mapping = get_origin(annotation) is dict
        annotation = get_args(annotation)[1] if is_mapping else annotation.model_fields[key].annotation
    return list(annotation.model_fields)
