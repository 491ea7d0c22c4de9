"""A method as configured: one or several, with their hyperparameters. It is plain data, so it can go to any rank."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from plmflow.core.errors import InputError
from plmflow.core.values import SetName
from plmflow.methods.base import Method, Range, Term
from plmflow.methods.baselines import FirstYear, Joint, SingleYear
from plmflow.methods.continual import Continual
from plmflow.methods.gradient_ascent import GradientAscent
from plmflow.methods.hare_tortoise import HareTortoise
from plmflow.methods.random_labels import RandomLabels
from plmflow.methods.replay import Replay
from plmflow.methods.shrink_perturb import ShrinkPerturb
from plmflow.methods.user_code import blaming_user_code, code_digest, method_in

METHODS: dict[str, type[Method]] = {
    "continual": Continual,
    "replay": Replay,
    "shrink_perturb": ShrinkPerturb,
    "hare_tortoise": HareTortoise,
    "gradient_ascent": GradientAscent,
    "random_labels": RandomLabels,
    "single_year": SingleYear,
    "joint": Joint,
    "first_year": FirstYear,
}

_PLAIN = Term("release")
DRAWABLE_SETS = [name for name in get_args(SetName) if name != "intersection"]


@dataclass(frozen=True)
class Component:
    source: str
    """A built-in method's name, or the path of the user's file."""
    values: Mapping[str, Any] = field(default_factory=dict)
    code: str | None = None
    own_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def kind(self) -> type[Method]:
        return METHODS[self.source] if self.code is None else method_in(self.code, self.source)

    @property
    def name(self) -> str:
        """The name under which its state is stored."""
        return self.source if self.code is None else self.kind.__name__

    @cached_property
    def method(self) -> Method:
        return self.kind.model_validate(dict(self.values))

    @property
    def hooks(self) -> list[str]:
        return [name for name in ("start_task", "after_step") if getattr(self.kind, name) is not getattr(Method, name)]

    @property
    def ranges(self) -> dict[str, Range]:
        fields = self.kind.model_fields.items()
        declared = {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, Range)}
        own = {name: Range(*span, name in declared and declared[name].log) for name, span in self.own_ranges.items()}
        spans = declared | own
        return {name: replace(spans[name], whole=field.annotation is int) for name, field in fields if name in spans}

    def identity(self) -> dict[str, Any]:
        code = self.source if self.code is None else code_digest(self.code)
        return {"method": code, "values": self.method.model_dump(mode="json")}

    def terms(self, is_first: bool) -> list[Term]:
        with blaming_user_code():
            terms = self.method.first_terms() if is_first else self.method.terms()
        if not isinstance(terms, list | tuple) or not terms or not all(isinstance(term, Term) for term in terms):
            raise InputError(self.source, f"its terms are {terms!r}", "Return a list of one Term or more.")
        for term in terms:
            if not isinstance(term.weight, int | float) or not math.isfinite(term.weight):
                raise InputError(self.source, f"a term's weight is {term.weight!r}", "Give a number.")
        return [replace(term, weight=float(term.weight)) for term in terms]

    def __reduce__(self) -> tuple[Any, ...]:
        # The cached method is left out, since a user's class cannot be imported by name.
        return Component, (self.source, self.values, self.code, self.own_ranges)


@dataclass(frozen=True)
class MethodConfig:
    components: tuple[Component, ...] = (Component("continual"),)
    compute_matched: bool = False
    is_tuned: bool = False
    """Whether the search chooses its hyperparameters."""

    def is_a(self, kind: type[Method]) -> bool:
        return any(issubclass(component.kind, kind) for component in self.components)

    @property
    def continues(self) -> bool:
        return all(component.kind.continues for component in self.components)

    @property
    def acts_on_first_task(self) -> bool:
        kinds = [component.kind for component in self.components]
        return any(kind.acts_on_first_task or kind.first_terms is not Method.first_terms for kind in kinds)

    @property
    def ranges(self) -> dict[str, Range]:
        return {
            f"{component.name}.{name}": span for component in self.components for name, span in component.ranges.items()
        }

    def hyperparameters(self) -> dict[str, Any]:
        values = {component.name: component.method.model_dump(mode="json") for component in self.components}
        return values if len(values) > 1 else next(iter(values.values()))

    def with_values(self, chosen: Mapping[str, Any]) -> "MethodConfig":
        """Return it with the `chosen` hyperparameters, which are keyed as `ranges` is."""

        def changed(component: Component) -> Component:
            keys = {name: f"{component.name}.{name}" for name in component.kind.model_fields}
            return replace(
                component, values={**component.values, **{name: chosen[k] for name, k in keys.items() if k in chosen}}
            )

        return replace(self, components=tuple(map(changed, self.components)))

    def unchosen(self) -> "MethodConfig":
        """Return it with placeholders for what the search will choose, so that the config's values affect no key."""
        # The placeholder is well inside the range, since at 0 or 1 a term could vanish or become the plain one.
        inside = {name: span.low + 0.382 * (span.high - span.low) for name, span in self.ranges.items()}
        return self.with_values(
            {name: round(inside[name]) if span.whole else inside[name] for name, span in self.ranges.items()}
        )


@dataclass(frozen=True)
class Objective:
    """A method's loss terms and hooks for one year's training."""

    method_config: MethodConfig = MethodConfig()
    is_first: bool = True

    def terms(self) -> list[tuple[Component, Term]]:
        """The loss terms. A method with no plain term on the release replaces it, and what others add is kept."""
        each = [(component, component.terms(self.is_first)) for component in self.method_config.components]
        replacing = [component.name for component, terms in each if _PLAIN not in terms]
        if len(replacing) > 1:
            raise InputError(" and ".join(replacing), "each replaces the main term of the loss", "Combine only one.")
        added = [(component, term) for component, terms in each for term in terms if term != _PLAIN]
        return added if replacing else [(each[0][0], _PLAIN), *added]

    def hooked(self) -> list[Component]:
        return [
            p for p in self.method_config.components if p.hooks and (p.kind.acts_on_first_task or not self.is_first)
        ]

    def identity(self) -> dict[str, Any]:
        """Return what acts on the run besides its corpora and their weights. For plain training there is nothing."""
        terms = [(component, term) for component, term in self.terms() if term.weight]
        with_losses = [component for component, term in terms if term.loss]
        acting = [
            component.identity()
            for component in self.method_config.components
            if component in self.hooked()
            or component in with_losses
            or (component.code is not None and not self.is_first)
        ]
        is_matched = self.method_config.compute_matched and len(terms) > 1
        return {**({"methods": acting} if acting else {}), **({"compute_matched": True} if is_matched else {})}
