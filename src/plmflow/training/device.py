"""The hardware that a job was given."""

import os
from dataclasses import replace

import torch

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError, first_line

# These are dense bf16 operations a second, from NVIDIA's data sheets. The first name that fits counts.
_PEAK_FLOPS = {
    "H100 PCIe": 756e12,
    "H100 NVL": 835e12,
    "H200 NVL": 835e12,
    "H100": 989e12,
    "H200": 989e12,
    "A100": 312e12,
}


def with_any_gpu(allocation: Allocation) -> Allocation:
    """Give the allocation a GPU if there is one. This is for a command, which gets none from a profile."""
    return replace(allocation, gpus=int(torch.cuda.is_available()))


def claim_device(allocation: Allocation, local_rank: int = 0) -> torch.device:
    """Return the rank's device. A job that was given a GPU never falls back to the CPU, which would take years."""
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
            f"{_advice_for(torch.version.cuda)} Or set the rule's gpu to 0 to use CPUs.",
        ) from None
    torch.cuda.set_device(device)
    return device


def _advice_for(cuda: str | None) -> str:
    if not cuda:
        return "This build has no CUDA: run 'make install TORCH=cuda'."
    if cuda.startswith("12."):
        return "CUDA 12 needs driver 525 or later. For a Blackwell card, run 'make install TORCH=cuda'."
    return (
        f"CUDA {cuda} needs driver 580 or later, and a card newer than the V100: see nvidia-smi on that node. "
        "For an older driver or card, run 'make install TORCH=cuda12'."
    )


def is_out_of_memory(error: BaseException | None) -> bool:
    """Recognise the error by its text too, since the compiler, cuBLAS and the CPU's allocator have no type for it."""
    if error is None:
        return False
    phrases = ("out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "can't allocate memory")
    is_own = isinstance(error, torch.OutOfMemoryError | MemoryError) or any(word in str(error) for word in phrases)
    return is_own or is_out_of_memory(error.__cause__ or error.__context__)


def has_bf16(device: torch.device) -> bool:
    """Tell whether bf16 is native. On most CPUs, and on GPUs before Ampere, it is emulated and slower than fp32."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def describe(device: torch.device) -> str:
    return f"{name_of(device)}, {'bf16' if has_bf16(device) else 'fp32'}"


def peak_flops(device: torch.device) -> float | None:
    return next((flops for name, flops in _PEAK_FLOPS.items() if name in name_of(device)), None)


def speed_of(tokens: int, flops: float, seconds: float, device: torch.device, ranks: int) -> dict[str, float | None]:
    """Return a step's metrics of speed. MFU is the share of the cards' peak that the model's arithmetic used."""
    peak = peak_flops(device)
    mfu = flops / (seconds * peak * ranks) if peak else None
    return {"tokens": tokens, "flops": flops, "tokens_per_second": tokens / seconds, "mfu": mfu}
