"""AdamW on a DeepSpeed engine, for any module."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plmflow.core.config import TrainingConfig
from plmflow.training.state import State

# Given the module to call, one micro-batch's share of the loss.
PartialLoss = Callable[[nn.Module], Tensor]


class Engine:
    def __init__(self, module: nn.Module, settings: TrainingConfig, device: torch.device, state: State | None) -> None:
        self._module = module.to(device)
        self._optimiser = torch.optim.AdamW(
            module.parameters(),
            betas=settings.betas,
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        if state:
            self._restore(state)
        config = {"train_batch_size": 1, "gradient_clipping": settings.clip_norm, "steps_per_print": 10**12}
        self._engine, *_ = _start_deepspeed(device).initialize(model=module, optimizer=self._optimiser, config=config)

    def accumulate(self, losses: Sequence[PartialLoss]) -> Tensor:
        """Add up the gradients of one step's losses, and give each one's value."""
        values = []
        for index, partial_loss in enumerate(losses, start=1):
            self._engine.set_gradient_accumulation_boundary(index == len(losses))
            loss = partial_loss(self._engine)
            self._engine.backward(loss)
            values.append(loss.detach())
        return torch.stack(values)

    def step(self, learning_rate: float) -> None:
        # Set anew at each step, so that there is no scheduler whose state a resume could lose.
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        self._engine.step()

    def state(self, step: int) -> State:
        parameters = dict(self._module.named_parameters())

        def moment(key: str) -> dict[str, Tensor]:
            return {name: self._optimiser.state[parameter][key].cpu() for name, parameter in parameters.items()}

        weights = {name: parameter.detach().cpu() for name, parameter in parameters.items()}
        return State(step, weights, moment("exp_avg"), moment("exp_avg_sq"), {})

    def _restore(self, state: State) -> None:
        self._module.load_state_dict(state.weights)
        for name, parameter in self._module.named_parameters():
            self._optimiser.state[parameter] = {
                "step": torch.tensor(float(state.step), device=parameter.device),
                "exp_avg": state.exp_avg[name].to(parameter.device),
                "exp_avg_sq": state.exp_avg_sq[name].to(parameter.device),
            }


def _start_deepspeed(device: torch.device) -> Any:
    # DeepSpeed reads its accelerator when imported, and looks for MPI unless all the others are set.
    os.environ.update(DS_ACCELERATOR=device.type, RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME="lo")
    import deepspeed

    logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
    # Otherwise its first start on a CPU spends 90 s compiling an extension, and fails with no compiler.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    if not torch.distributed.is_initialized():
        # A store in memory needs no port, so jobs on one node cannot collide.
        backend = "nccl" if device.type == "cuda" else "gloo"
        store = torch.distributed.HashStore()  # type: ignore[attr-defined]
        torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    return deepspeed
