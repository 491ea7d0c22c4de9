"""Choosing the fastest kernels that give the plain path's answer on this very device, and on every rank's."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from plmflow.core.arrow import offsets_of
from plmflow.core.errors import first_line
from plmflow.models.checkpoint import build_model
from plmflow.models.encoder import Encoder
from plmflow.models.kernels import Kernels
from plmflow.models.packing import Packed
from plmflow.training.device import has_bf16
from plmflow.training.ranks import Rank

log = logging.getLogger(__name__)

# bf16's rounding stays well under this, and attending across proteins is far over it.
_TOLERANCE = 0.1
_PROBE_LENGTHS = [3, 17, 17, 64, 130, 301]
_PROBE_TOKENS = 1024


def choose_kernels(model: Encoder, device: torch.device, compile_setting: bool | None, rank: Rank) -> Kernels:
    """Choose the kernels for training. The ranks must have joined, and they all get the same ones."""
    in_bf16 = bool(rank.least(has_bf16(device), device))
    compiles = rank.least(device.type == "cuda" if compile_setting is None else compile_setting, device)
    kernels = half_precision_kernels(model, device, rank) if in_bf16 else Kernels()
    return checked(model, device, kernels, kernels.compiled(), "torch.compile", rank) if compiles else kernels


def half_precision_kernels(model: Encoder, device: torch.device, rank: Rank) -> Kernels:
    """Return kernels with matrix products in bf16, and on a GPU with FlashAttention too."""
    kernels = Kernels(in_bf16=True)
    if device.type != "cuda":
        return kernels
    return checked(model, device, kernels, replace(kernels, attend=Packed.attend_in_one_kernel), "FlashAttention", rank)


def checked(
    model: Encoder, device: torch.device, trusted: Kernels, candidate: Kernels, name: str, rank: Rank
) -> Kernels:
    """Accept the candidate if its logits and gradients are those of plain fp32, on two blocks of the model's shape."""
    probe = build_model(model.config.model_copy(update={"layers": 2}))
    generator = torch.Generator().manual_seed(0)
    for parameter in probe.parameters():
        # The weights are made large enough for attention to be selective, as it is not at initialisation.
        if parameter.dim() == 2:
            torch.nn.init.normal_(parameter, std=parameter.shape[1] ** -0.5, generator=generator)
    expected = _logits_and_gradients(probe.to(device), Kernels(), device)
    return (
        candidate if agrees(name, partial(_logits_and_gradients, probe, candidate, device), expected, rank) else trusted
    )


def agrees(name: str, compute: Callable[[], Sequence[Tensor]], expected: Sequence[Tensor], rank: Rank) -> bool:
    """Tell whether a faster way gives the expected tensors on every rank, and warn if it does not."""
    try:
        error = max(((a - b).norm() / b.norm()).nan_to_num(1).item() for a, b in zip(compute(), expected, strict=True))
        problem = f"is off by {error:.0%}" if error > _TOLERANCE else None
    # Compilers and kernels fail in many ways, and none of them should cost a place in the queue.
    except Exception as failure:
        problem = f"fails ({first_line(failure)})"
    if problem:
        where = f"rank {rank.number}, so every rank" if rank.world_size > 1 else "this machine, so the job"
        log.warning("%s %s on %s goes on without it, more slowly", name, problem, where)
    return bool(rank.least(not problem, expected[0].device))


@torch.enable_grad()
def _logits_and_gradients(model: Encoder, kernels: Kernels, device: torch.device) -> tuple[Tensor, Tensor]:
    offsets = offsets_of(np.array(_PROBE_LENGTHS))
    tokens = np.random.default_rng(0).integers(len(model.alphabet), size=offsets[-1])
    packed = Packed.filled(
        tokens, offsets, device, _PROBE_TOKENS if kernels.is_compiled else 1, model.config.max_length
    )
    if model.config.hidden_dropout:
        packed = packed.with_dropout(np.arange(len(_PROBE_LENGTHS), dtype=np.uint64), offsets)
    logits = model(packed, torch.arange(len(tokens), device=device), kernels)
    gradients = torch.autograd.grad(logits.square().mean(), list(model.parameters()))
    return logits.detach(), torch.cat([gradient.flatten() for gradient in gradients])
