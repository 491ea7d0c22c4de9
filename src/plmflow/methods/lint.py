"""Mistakes in a user's method that would otherwise train quietly as something else."""

import ast
import inspect
import logging
from difflib import get_close_matches

from plmflow.core.errors import InputError
from plmflow.methods.base import Method
from plmflow.methods.baselines import FirstYear
from plmflow.methods.config import Component

log = logging.getLogger(__name__)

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
    # In a class's body, as in `after_step = shrink`.
    bodies = (line for node in nodes if isinstance(node, ast.ClassDef) for line in node.body)
    assigned = (node for line in bodies if isinstance(line, ast.Assign | ast.AnnAssign) for node in ast.walk(line))
    used |= {node.id for node in assigned if isinstance(node, ast.Name)}
    # A decorator, such as a validator's, may be what calls a function.
    plain = [node.name for node in nodes if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    imported = [base for base in kind.__mro__ if base.__module__ != kind.__module__]
    own = [name for name in dict.fromkeys(plain) if inspect.isfunction(getattr(kind, name, None))]
    return [name for name in own if name not in used and not any(hasattr(base, name) for base in imported)]
