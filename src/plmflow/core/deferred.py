"""Naming a function without importing its module, so that planning need not wait for torch or Arrow."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def deferred(name: str) -> Callable[..., Any]:
    """Return a function that imports `module:name` when it is called, and then calls that."""
    return lambda *arguments: resolve_name(name)(*arguments)
