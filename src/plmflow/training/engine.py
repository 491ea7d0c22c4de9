"""AdamW on a DeepSpeed engine with ZeRO 0 to 2, for any module."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plmflow.core.config import TrainingConfig
from plmflow.models.tensors import Tensors, copied_to_cpu
from plmflow.training.ranks import Rank
from plmflow.training.state import State

# Given the module to call, one micro-batch's share of the loss.
PartialLoss = Callable[[nn.Module], Tensor]

_MOMENTS = ("exp_avg", "exp_avg_sq")


class Engine:
    """Every rank must make the same calls, with as many losses."""

    def __init__(self, module: nn.Module, settings: TrainingConfig, device: torch.device, rank: Rank) -> None:
        rank.join(device)
        self._deepspeed = _import_deepspeed()
        self._rank = rank
        self._module = module.to(device)
        self._is_sharded = settings.zero_stage > 0
        self._optimiser = torch.optim.AdamW(
            module.parameters(),
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        config = {
            "train_micro_batch_size_per_gpu": 1,
            # With no limit it would not measure the norm either.
            "gradient_clipping": settings.clip_norm or 1e30,
            "steps_per_print": 10**12,
            "zero_optimization": {"stage": settings.zero_stage, "reduce_bucket_size": _bucket_size(module)},
        }
        self._engine, *_ = self._deepspeed.initialize(model=module, optimizer=self._optimiser, config=config)

    def accumulate(self, losses: Sequence[PartialLoss]) -> Tensor:
        """Add up the gradients of this rank's part of one step's loss, and give each loss's value."""
        values = []
        for index, partial_loss in enumerate(losses, start=1):
            self._engine.set_gradient_accumulation_boundary(index == len(losses))
            loss = partial_loss(self._engine)
            # DeepSpeed averages over the ranks, and these are shares of a sum.
            self._engine.backward(loss * self._rank.count)
            values.append(loss.detach())
        return torch.stack(values)

    def step(self, learning_rate: float) -> float:
        """Gives the gradient's norm before clipping."""
        # Set anew at each step, so that there is no scheduler whose state a resume could lose.
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        gradients = [] if self._is_sharded else [p.grad for p in self._module.parameters() if p.grad is not None]
        norm = nn.utils.get_total_norm(gradients)
        self._engine.step()
        return float(self._engine.get_global_grad_norm() if self._is_sharded else norm)

    def set_weights(self, weights: Tensors) -> None:
        self._module.load_state_dict(weights)
        self.adopt_weights()

    def adopt_weights(self) -> None:
        """Call after changing the module's weights: ZeRO's own copy would undo that at the next step."""
        if self._is_sharded:
            for parameter in self._module.parameters():
                self._deepspeed.utils.safe_set_full_fp32_param(parameter, parameter.detach().clone())

    def state(self, step: int) -> State:
        """Whole, whatever the sharding. Only the first rank's holds the tensors."""
        moments: list[Tensors] = [{}, {}]
        for name, parameter in self._module.named_parameters():
            for key, found in zip(_MOMENTS, moments, strict=True):
                if self._is_sharded:
                    moment = self._deepspeed.utils.safe_get_full_optimizer_state(parameter, key)
                else:
                    moment = self._optimiser.state[parameter][key]
                if self._rank.is_first:
                    found[name] = moment.cpu()
        weights = copied_to_cpu(self._module.state_dict()) if self._rank.is_first else {}
        return State(step, weights, moments[0], moments[1], {})

    def restore(self, state: State, zero_loss: PartialLoss) -> None:
        # The optimiser makes its moments, in ZeRO's layout, only at its first step.
        self.accumulate([zero_loss])
        self.step(learning_rate=0)
        self.set_weights(state.weights)
        for name, parameter in self._module.named_parameters():
            for key in _MOMENTS:
                moment = getattr(state, key)[name].to(parameter.device)
                if self._is_sharded:
                    self._deepspeed.utils.safe_set_full_optimizer_state(parameter, moment, key)
                else:
                    self._optimiser.state[parameter][key].copy_(moment)
        for moments in self._optimiser.state.values():
            moments["step"].fill_(state.step)


def _bucket_size(module: nn.Module) -> int:
    """DeepSpeed would allocate 2 GB for any model."""
    return min(200_000_000, sum(parameter.numel() for parameter in module.parameters()))


def _import_deepspeed() -> Any:
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # Otherwise it runs a compiler at every start, and its first on a CPU spends 90 s building an extension.
    deepspeed.ops.__compatible_ops__ = {}
    return deepspeed
