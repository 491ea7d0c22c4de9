"""The hardware that a job was given."""

import os
from dataclasses import replace

import torch

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError, first_line

# Dense bf16 operations a second, from NVIDIA's data sheets. The first name that fits counts.
_PEAK_FLOPS = {
    "H100 PCIe": 756e12,
    "H100 NVL": 835e12,
    "H200 NVL": 835e12,
    "H100": 989e12,
    "H200": 989e12,
    "A100": 312e12,
}


def with_any_gpu(allocation: Allocation) -> Allocation:
    """For a command, which no profile gives one."""
    return replace(allocation, gpus=int(torch.cuda.is_available()))


def claim_device(allocation: Allocation, local_rank: int = 0) -> torch.device:
    """A job that was given a GPU never falls back to the CPU, where it would take years."""
    torch.set_num_threads(max(1, allocation.threads // allocation.ranks_per_node))
    if not allocation.gpus:
        return torch.device("cpu")
    device = torch.device("cuda", local_rank)
    try:
        torch.ones(1, device=device).add_(1).item()
    except (AssertionError, RuntimeError) as error:
        raise PlmflowError(
            f"torch {torch.__version__} on {os.uname().nodename}",
            f"this job was given a GPU and cannot use it ({first_line(error)})",
            "Install the CUDA build with 'make install TORCH=cuda' and check the node's driver, "
            "or set the rule's gpu to 0 to use CPUs.",
        ) from None
    torch.cuda.set_device(device)
    return device


def has_bf16(device: torch.device) -> bool:
    """On most CPUs, and on GPUs before Ampere, it is emulated and slower than fp32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def describe(device: torch.device) -> str:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    return f"{name}, {'bf16' if has_bf16(device) else 'fp32'}"


def peak_flops(device: torch.device) -> float | None:
    return next((flops for name, flops in _PEAK_FLOPS.items() if name in describe(device)), None)
