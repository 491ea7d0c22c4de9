"""YAML as people type it, parsed into nodes, with a name for each of the usual slips."""

import re
from pathlib import Path
from typing import Any

import yaml

from plmflow.core.errors import InputError
from plmflow.core.text import read_typed_text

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
    """Counts as it goes, since a node takes hundreds of times the memory of its text."""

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
