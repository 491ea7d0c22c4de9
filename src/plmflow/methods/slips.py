"""Mistakes in a user's method that would otherwise train quietly as something else."""

import ast
import inspect
import logging
from difflib import get_close_matches

from plmflow.core.errors import InputError
from plmflow.methods.base import Method
from plmflow.methods.recipe import Part

log = logging.getLogger(__name__)

_CALLED = ("terms", "first_terms", "start_task", "after_step")


def check_for_slips(part: Part) -> None:
    if part.code is None or not (unused := _never_called(part.kind, part.code)):
        return
    cause = f"nothing calls {part.name}.{unused[0]}"
    if nearest := get_close_matches(unused[0], _CALLED, n=1):
        remedy = f"Did you mean '{nearest[0]}'?"
    else:
        remedy = f"plmflow calls {', '.join(_CALLED)}; a loss acts once terms() gives it as Term(..., loss=...)."
    acts = any(getattr(part.kind, name) is not getattr(Method, name) for name in _CALLED)
    if not acts and part.kind.continues:
        raise InputError(part.source, f"{cause}, so it would train exactly as 'continual' does", remedy)
    log.warning("%s: %s. %s", part.source, cause, remedy)


def _never_called(kind: type[Method], code: str) -> list[str]:
    nodes = list(ast.walk(ast.parse(code)))
    named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    named |= {node.id for node in nodes if isinstance(node, ast.Name)}
    named |= {str(node.value) for node in nodes if isinstance(node, ast.Constant)}
    # A decorator, such as a validator's, may be what calls it.
    plain = [node.name for node in nodes if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    own = [name for name in plain if inspect.isfunction(vars(kind).get(name))]
    return [name for name in own if name not in named and not any(hasattr(base, name) for base in kind.__bases__)]
