"""The optimiser on a DeepSpeed engine with ZeRO 0 to 2, and its state, which is saved unsharded and by parameter name.

DeepSpeed never sees a model's backward pass: it is handed finished gradients, always in one order. ZeRO 2 fills its
buckets as gradients arrive, and would silently mix up parameters if two ranks' graphs differed. A micro-batch that
runs out of memory also leaves no rank waiting in a collective.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, distributed, nn

from plmflow.core.checksums import BLANK, Damaged
from plmflow.core.documents import from_text, to_text
from plmflow.core.errors import first_line
from plmflow.models.tensors import Tensors, copied_to_cpu, write_tensors
from plmflow.training.config import TrainingConfig
from plmflow.training.muon import Muon
from plmflow.training.ranks import PATIENCE, Rank
from plmflow.training.run import keep_as_previous
from plmflow.training.stopping import Diverged

_GROUPS = ("weights", "exp_avg", "exp_avg_sq", "method")


@dataclass(frozen=True)
class State:
    step: int
    """How many steps are done."""
    weights: Tensors
    exp_avg: Tensors
    exp_avg_sq: Tensors
    """Muon's matrices have no second moment."""
    method: Tensors

    def save(self, path: Path) -> None:
        tensors = {f"{group}/{name}": tensor for group in _GROUPS for name, tensor in getattr(self, group).items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise Diverged.at(path.parent, "the weights are", self.step)
        keep_as_previous(path.parent)
        write_tensors(path, tensors, {"plmflow": to_text("state", {"step": self.step, "seal": BLANK})})

    @classmethod
    def load(cls, path: Path) -> "State":
        """Load a state. The launcher has checked its checksum, once for all ranks."""
        groups: dict[str, Tensors] = {group: {} for group in _GROUPS}
        try:
            with safe_open(path, "pt") as file:
                step = from_text("state", (file.metadata() or {}).get("plmflow", ""), path)["step"]
                for key in file.keys():  # noqa: SIM118 (it is not a dict)
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except (SafetensorError, FileNotFoundError, KeyError) as error:
            raise Damaged.at(path, first_line(error)) from None
        return cls(step, **groups)


_MOMENTS = ("exp_avg", "exp_avg_sq")


class _GivenGradients(torch.autograd.Function):
    """A loss whose backward pass gives the parameters these gradients."""

    @staticmethod
    def forward(context: Any, gradients: list[Tensor], *parameters: Tensor) -> Tensor:
        context.gradients = gradients
        return parameters[0].new_zeros(())

    @staticmethod
    def backward(context: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        given = (None, *context.gradients)
        # autograd takes over a tensor that nobody else holds, and copies any other.
        context.gradients.clear()
        return given


class _Receiver(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, gradients: list[Tensor], parameters: list[nn.Parameter]) -> Tensor:
        loss: Tensor = _GivenGradients.apply(gradients, *parameters)  # type: ignore[no-untyped-call]
        return loss


class Engine:
    """DeepSpeed's optimiser around a module. Every rank must make the same calls, except to `add_gradient`."""

    def __init__(
        self,
        module: nn.Module,
        settings: TrainingConfig,
        device: torch.device,
        rank: Rank,
        for_muon: Sequence[nn.Parameter] = (),
    ) -> None:
        """Muon updates the matrices in `for_muon`, and AdamW all the rest."""
        rank.join(device)
        self._deepspeed = _import_deepspeed()
        self._rank, self._settings = rank, settings
        self._module = module.to(device)
        self._is_sharded = settings.zero_stage > 0
        # ZeRO lays them end to end. Odd sizes go last, since fast kernels need the others aligned to 16 bytes.
        self._parameters = sorted(module.parameters(), key=lambda parameter: parameter.numel() % 4 > 0)
        self._gradients: list[Tensor] = []
        self._muon = Muon(for_muon, settings.weight_decay, rank)
        self._optimiser = torch.optim.AdamW(
            [parameter for parameter in self._parameters if parameter not in self._muon.momenta],
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        config = {
            "train_micro_batch_size_per_gpu": 1,
            # With no limit ZeRO would not measure the norm either. Without ZeRO, `step` clips in fewer kernels.
            "gradient_clipping": (settings.clip_norm or 1e30) if self._is_sharded else 0,
            "steps_per_print": 10**12,
            "zero_optimization": {"stage": settings.zero_stage, "reduce_bucket_size": _bucket_size(module)},
        }
        self._engine, *_ = self._deepspeed.initialize(model=_Receiver(module), optimizer=self._optimiser, config=config)

    def add_gradient(self, loss: Tensor) -> None:
        """Add the gradient of a share of this step's loss. If that fails, nothing has been added."""
        # DeepSpeed averages over the ranks, and these are shares of a sum.
        gradients = list(torch.autograd.grad(loss * self._rank.world_size, self._parameters, materialize_grads=True))
        if self._gradients:
            torch._foreach_add_(self._gradients, gradients)
        else:
            self._gradients = [gradient.contiguous() for gradient in gradients]

    def end_micro_batch(self, is_last: bool) -> None:
        """Pool the ranks' gradients after a step's last micro-batch, or under ZeRO 2 after each one."""
        if is_last or self._settings.zero_stage == 2:
            gradients = self._gradients or [torch.zeros_like(parameter) for parameter in self._parameters]
            self._gradients = []
            self._engine.set_gradient_accumulation_boundary(is_last)
            self._engine.backward(self._engine(gradients, self._parameters))

    def step(self, learning_rate: float) -> float:
        """Update the weights, and return the gradient's norm before clipping."""
        # The rate is set anew at each step, so that there is no scheduler whose state a resume could lose.
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        if self._is_sharded:
            self._engine.step()
            return float(self._engine.get_global_grad_norm())
        norm = nn.utils.clip_grad_norm_(self._parameters, self._settings.clip_norm or 1e30)
        self._muon.step(learning_rate)
        self._engine.step()
        return float(norm)

    def set_weights(self, weights: Tensors) -> None:
        self._module.load_state_dict(weights)
        self.adopt_weights()

    def adopt_weights(self) -> None:
        """Take over a change to the module's weights, which ZeRO's own copy would undo at the next step."""
        if self._is_sharded:
            for parameter in self._module.parameters():
                self._deepspeed.utils.safe_set_full_fp32_param(parameter, parameter.detach().clone())

    def state(self, step: int) -> State:
        """Gather the whole state, however it is sharded. Only the first rank's answer holds the tensors."""
        moments: dict[str, Tensors] = {key: {} for key in _MOMENTS}
        for name, parameter in self._module.named_parameters():
            for key, moment in self._moments_of(parameter).items():
                if self._rank.is_first:
                    moments[key][name] = moment.cpu()
        weights = copied_to_cpu(self._module.state_dict()) if self._rank.is_first else {}
        return State(step, weights, **moments, method={})

    def _moments_of(self, parameter: nn.Parameter) -> Tensors:
        if parameter in self._muon.momenta:
            return {"exp_avg": self._muon.momenta[parameter]}
        if self._is_sharded:
            return {key: self._deepspeed.utils.safe_get_full_optimizer_state(parameter, key) for key in _MOMENTS}
        return {key: self._optimiser.state[parameter][key] for key in _MOMENTS}

    def restore(self, state: State) -> None:
        # The optimiser makes its moments, in ZeRO's layout, only at its first step.
        self.end_micro_batch(is_last=True)
        self.step(learning_rate=0)
        self.set_weights(state.weights)
        for name, parameter in self._module.named_parameters():
            for key in _MOMENTS if self._is_sharded else self._moments_of(parameter):
                moment = getattr(state, key)[name].to(parameter.device)
                if self._is_sharded:
                    self._deepspeed.utils.safe_set_full_optimizer_state(parameter, moment, key)
                else:
                    self._moments_of(parameter)[key].copy_(moment)
        for moments in self._optimiser.state.values():
            moments["step"].fill_(state.step)


def _bucket_size(module: nn.Module) -> int:
    """Size the buckets to the model, since DeepSpeed would allocate 2 GB for any."""
    return min(200_000_000, sum(parameter.numel() for parameter in module.parameters()))


def _import_deepspeed() -> Any:
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # Otherwise it runs a compiler at every start, and its first on a CPU spends 90 s building an extension.
    deepspeed.ops.__compatible_ops__ = {}
    # Gradients travel in a process group of DeepSpeed's own, which would have NCCL's timeout of ten minutes.
    if deepspeed.utils.groups._WORLD_GROUP is None:
        deepspeed.utils.groups._WORLD_GROUP = distributed.new_group(timeout=PATIENCE)
    return deepspeed
