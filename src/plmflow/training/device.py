"""The hardware that a job was given."""

import os
from contextlib import AbstractContextManager

import torch

from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError, PlmflowError


def claim_device(allocation: Allocation) -> torch.device:
    """A job that was given a GPU never falls back to the CPU, where it would take years."""
    torch.set_num_threads(allocation.threads)
    if not allocation.gpus:
        return torch.device("cpu")
    if allocation.gpus > 1:
        raise InputError("the rule's resources", f"gpu is {allocation.gpus}, but a job uses one", "Set gpu to 1.")
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:
        raise PlmflowError(
            f"torch {torch.__version__} on {os.uname().nodename}",
            f"this job was given a GPU and cannot use it ({str(error).splitlines()[0]})",
            "Install the CUDA build with 'make install TORCH=cuda' and check the node's driver, "
            "or set the rule's gpu to 0 to use CPUs.",
        ) from None
    return torch.device("cuda", 0)


def precision_of(device: torch.device) -> AbstractContextManager[object]:
    """bf16 on a GPU. On most CPUs it is several times slower than fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


def describe(device: torch.device) -> str:
    return f"{torch.cuda.get_device_name(device)}, bf16" if device.type == "cuda" else "CPU, fp32"
