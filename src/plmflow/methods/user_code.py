"""A method in a user's own file: running it, naming it by its code, and saying where it failed."""

import ast
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType

from pydantic import PydanticUserError, ValidationError

from plmflow.core.errors import InputError, first_line, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.methods.base import Method

_MODULE_PREFIX = "plmflow_user_method_"
_REMEDY = "Correct the method; docs/methods.md describes what it can use."


@cache
def method_in(code: str, path: str) -> type[Method]:
    module = ModuleType(_MODULE_PREFIX + fingerprint(code, path))
    # Pydantic and dataclasses look a class's module up there.
    sys.modules[module.__name__] = module
    # This lets the code find the files beside it, from a job or from a command.
    sys.path.append(str(Path(path).expanduser().parent.absolute()))
    with blaming_user_code():
        exec(compile(_parse(code, path), path, "exec"), vars(module))
        own = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Method)]
        own = [kind for kind in dict.fromkeys(own) if kind.__module__ == module.__name__]
    leaves = [kind for kind in own if not any(other is not kind and issubclass(other, kind) for other in own)]
    if len(leaves) != 1:
        raise InputError(path, f"it defines {len(leaves)} methods", "Define one subclass of plmflow.methods.Method.")
    return leaves[0]


@cache
def code_digest(code: str) -> str:
    """Fingerprint the user's code. Comments, docstrings, layout and the version of Python change nothing."""
    return fingerprint(_outline(ast.parse(code)))


@contextmanager
def blaming_user_code() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__", "").startswith(_MODULE_PREFIX):
                raise InputError(f"{frame.f_code.co_filename}, line {line}", *_explain(error)) from None
        raise


def _explain(error: Exception) -> tuple[str, str]:
    """Return a cause and a remedy. Pydantic's own words would not help someone who never chose to use it."""
    if isinstance(error, ValidationError) and (first := error.errors()[0])["type"] == "frozen_instance":
        remedy = "Keep tensors in task.state, which is saved with the run. Declare a hyperparameter as: rate: float = 1"
        return f"a method cannot set self.{first['loc'][0]}", remedy
    if isinstance(error, PydanticUserError) and error.code == "model-field-missing-annotation":
        return "a hyperparameter has no type", "Write it as: rate: float = 0.1"
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("plmflow.") and error.name:
        known = [name for name in dir(error.obj) if not name.startswith("_")]
        return f"a {type(error.obj).__name__.lstrip('_')} has no '{error.name}'", suggest(error.name, known)
    return f"{type(error).__name__}: {first_line(error)}", _REMEDY


def _parse(code: str, path: str) -> ast.Module:
    try:
        return ast.parse(code, path)
    except (SyntaxError, ValueError) as error:
        place = f"{path}, line {error.lineno}" if isinstance(error, SyntaxError) else path
        raise InputError(place, f"this is not Python ({error.args[0]})", _REMEDY) from None


def _outline(node: object) -> object:
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    # Newer Pythons add fields, which are empty in code that the older ones accept.
    fields = {name: _outline(value) for name, value in ast.iter_fields(node) if value is not None}
    return [type(node).__name__, {name: value for name, value in fields.items() if value != []}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
