"""Pretraining that also records the most memory that any rank has used."""

import resource

import torch

from plmflow.core.documents import write_document
from plmflow.ops.rehearsal.stage import COMPUTING
from plmflow.training.device import name_of
from plmflow.training.metrics import Row
from plmflow.training.pretraining import Pretraining
from plmflow.training.process import pretraining
from plmflow.training.ranks import Rank
from plmflow.training.run import LaunchSpec


class _Watched(Pretraining):
    def measure(self, steps_done: int) -> Row:
        peaks = {"host_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
        if self._device.type == "cuda":
            peaks["gpu_bytes"] = torch.cuda.max_memory_allocated(self._device)
        return super().measure(steps_done) | {
            **{name: -self._rank.least(-peak, self._device) for name, peak in peaks.items()},
            "micro_batch_tokens": self.micro_batch_tokens,
        }


def make(launch: LaunchSpec, device: torch.device, rank: Rank) -> Pretraining:
    training_module = pretraining(launch, device, rank, _Watched)
    if rank.is_first:
        facts = {"device": name_of(device), "ranks": rank.world_size, "kernels": training_module.kernels}
        write_document(launch.run.folder / COMPUTING, "rehearsal", facts)
    return training_module
