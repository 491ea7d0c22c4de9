"""Pretraining that also records the most memory that any rank has used."""

import resource

import torch

from plmflow.core.documents import write_document
from plmflow.jobs.training.launch import Order
from plmflow.jobs.training.rank import pretraining
from plmflow.rehearsal.stage import COMPUTING
from plmflow.training.device import name_of
from plmflow.training.metrics import Row
from plmflow.training.pretraining import Pretraining
from plmflow.training.ranks import Rank


class _Watched(Pretraining):
    def measure(self, steps_done: int) -> Row:
        peaks = {"host_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
        if self._device.type == "cuda":
            peaks["gpu_bytes"] = torch.cuda.max_memory_allocated(self._device)
        return super().measure(steps_done) | {
            **{name: -self._rank.least(-peak, self._device) for name, peak in peaks.items()},
            "micro_batch_tokens": self.micro_batch_tokens,
        }


def make(order: Order, device: torch.device, rank: Rank) -> Pretraining:
    course = pretraining(order, device, rank, _Watched)
    if rank.is_first:
        facts = {"device": name_of(device), "ranks": rank.count, "kernels": course.kernels}
        write_document(order.run.folder / COMPUTING, "rehearsal", facts)
    return course
