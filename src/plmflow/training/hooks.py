"""Where a method meets the model: its hooks, its losses and its state."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from plmflow.core.errors import InputError
from plmflow.core.rng import key_of
from plmflow.methods.config import Component, Objective
from plmflow.methods.user_code import blaming_user_code
from plmflow.models.checkpoint import build_model
from plmflow.models.encoder import Encoder
from plmflow.models.tensors import Tensors, copied_to_cpu
from plmflow.training.engine import Engine
from plmflow.training.mlm_step import Loss, Predictions


@dataclass
class _Task:
    step: int
    weights: Tensors
    state: Tensors
    _model: Encoder
    _seed: int

    def fresh_weights(self) -> Tensors:
        fresh = build_model(self._model.config)
        fresh.initialise(key_of("fresh weights", self._seed, self.step))
        return {name: weight.detach().to(self.weights[name].device) for name, weight in fresh.named_parameters()}


class _Batch:
    def __init__(self, predictions: Predictions, model: Encoder, state: Tensors) -> None:
        self.logits = predictions.logits
        self.targets = predictions.targets
        self.noise = torch.from_numpy(predictions.noise).to(self.logits.device)
        self.weights: Mapping[str, Tensor] = dict(model.named_parameters())
        self.state: Mapping[str, Tensor] = state
        self._model = model
        self._inputs = (predictions.packed, predictions.selected)

    def cross_entropy(self, targets: Tensor | None = None) -> Tensor:
        return cross_entropy(self.logits, self.targets if targets is None else targets, reduction="none")

    def embeddings(self) -> Tensor:
        packed, selected = self._inputs
        return self._model.embeddings(packed)[selected]

    def logits_with(self, weights: Mapping[str, Tensor]) -> Tensor:
        with torch.no_grad():
            logits: Tensor = torch.func.functional_call(
                self._model, {name: weights[name] for name in self.weights}, self._inputs
            )
        return logits


class Hooks:
    """The caller of a method's hooks. Every rank holds all the weights and state, and makes the same edits."""

    def __init__(self, objective: Objective, model: Encoder, engine: Engine, seed: int) -> None:
        self._objective, self._model, self._engine, self._seed = objective, model, engine, seed
        self._hooked = objective.hooked()
        self._states: defaultdict[str, Tensors] = defaultdict(dict)

    def restore(self, saved: Tensors) -> None:
        device = next(self._model.parameters()).device
        for key, tensor in saved.items():
            method, _, name = key.partition("/")
            self._states[method][name] = tensor.to(device)

    def saved(self) -> Tensors:
        states = self._states.items()
        return copied_to_cpu({f"{method}/{name}": kept for method, state in states for name, kept in state.items()})

    def start_task(self, step: int) -> None:
        for component in self._hooked:
            self._call(component, "start_task", step)

    def after_step(self, step: int) -> None:
        for component in self._hooked:
            self._call(component, "after_step", step)

    def loss_of(self, index: int | None) -> Loss | None:
        """Return the loss function of one of the objective's terms, unless it is the plain one."""
        if index is None:
            return None
        component, term = self._objective.terms()[index]
        if not (own := term.loss):
            return None

        def summed(predictions: Predictions) -> Tensor:
            with blaming_user_code():
                values = own(_Batch(predictions, self._model, self._states[component.name]))
            if not isinstance(values, Tensor) or values.shape not in ((), predictions.targets.shape):
                found = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
                raise InputError(component.source, f"its loss gave {found}", "Give a tensor with a value for each row.")
            # A loss that is a constant must still have a gradient.
            return values.expand(len(predictions.targets)).sum().float() + 0 * predictions.logits.sum()

        return summed

    def _call(self, component: Component, hook: str, step: int) -> None:
        if hook not in component.hooks:
            return
        live = {name: parameter.detach() for name, parameter in self._model.named_parameters()}
        task = _Task(step, dict(live), self._states[component.name], self._model, self._seed)
        with torch.no_grad(), blaming_user_code():
            getattr(component.method, hook)(task)
        self._states[component.name] = _independent(task.state, live, component)
        shapes = [
            {name: getattr(weight, "shape", None) for name, weight in weights.items()}
            for weights in (live, task.weights)
        ]
        if shapes[0] != shapes[1]:
            raise InputError(
                component.source, f"{hook} changed the weights' names or shapes", "Change only their values."
            )
        for name, weight in live.items():
            if task.weights[name] is not weight:
                weight.copy_(task.weights[name].detach())
        # This is always done, since an edit in place cannot always be noticed.
        self._engine.adopt_weights()


def _independent(state: Tensors, weights: Tensors, component: Component) -> Tensors:
    """Copy the state. One that shared memory with the weights would follow them until the run was resumed."""
    if not all(isinstance(name, str) and isinstance(value, Tensor) for name, value in state.items()):
        raise InputError(
            component.source, "its state holds something that cannot be saved", "Keep only tensors, by name."
        )
    shared = {weight.untyped_storage().data_ptr() for weight in weights.values()}
    return {name: kept.clone() if kept.untyped_storage().data_ptr() in shared else kept for name, kept in state.items()}
