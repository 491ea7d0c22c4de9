"""One process's place among those that train a run together."""

import atexit
import logging
import os
import socket
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
from torch import Tensor, distributed

from plmflow.core.atomic import write_if_changed
from plmflow.core.errors import PlmflowError

log = logging.getLogger(__name__)

_JOIN_SECONDS = 600
# The others wait while one rank saves or compiles.
PATIENCE = timedelta(hours=1)


@dataclass(frozen=True)
class Rank:
    number: int = 0
    world_size: int = 1
    local_number: int = 0
    rendezvous_file: Path | None = None
    """The file in which the first rank says how to reach it."""
    spans_nodes: bool = False

    @property
    def is_first(self) -> bool:
        return self.number == 0

    def join(self, device: torch.device) -> None:
        # DeepSpeed reads its accelerator when imported, and looks for MPI unless all the others are set.
        os.environ.update(RANK=str(self.number), LOCAL_RANK=str(self.local_number), WORLD_SIZE=str(self.world_size))
        os.environ.update(DS_ACCELERATOR=device.type, MASTER_PORT="0")
        os.environ["MASTER_ADDR"] = _own_address() if self.spans_nodes and self.is_first else "127.0.0.1"
        if not self.spans_nodes:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        if not distributed.is_initialized():
            backend = "nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(
                backend, store=self._store(), rank=self.number, world_size=self.world_size, timeout=PATIENCE
            )
        if (present := int(self.sum(torch.ones(1, device=device)).item())) != self.world_size:
            raise PlmflowError("the job", f"{present} ranks joined, not {self.world_size}", "Check its nodes and GPUs.")

    def sum(self, values: Tensor) -> Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def least(self, value: float, device: torch.device) -> float:
        """Return the smallest of the ranks' values, which is how they come to one choice."""
        if self.world_size == 1:
            return value
        values = torch.tensor([value], dtype=torch.float64, device=device)
        distributed.all_reduce(values, distributed.ReduceOp.MIN)
        return values.item()

    def leave(self) -> None:
        """Close the group once every rank is done. After a failure, that could wait for the others for ever."""
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())

    def _store(self) -> "torch._C._distributed_c10d.Store":
        """Open the ranks' store. No port is fixed beforehand, so jobs that share a node cannot collide."""
        stores = torch._C._distributed_c10d
        if self.rendezvous_file is None:
            return stores.HashStore()
        patience = timedelta(seconds=_JOIN_SECONDS)
        try:
            if self.is_first:
                listener = socket.create_server(("" if self.spans_nodes else "127.0.0.1", 0))
                host, port = os.environ["MASTER_ADDR"], listener.getsockname()[1]
                write_if_changed(self.rendezvous_file, f"{host} {port}")
                return stores.TCPStore(host, port, self.world_size, True, patience, master_listen_fd=listener.detach())
            deadline = time.monotonic() + _JOIN_SECONDS
            while self.rendezvous_file not in self.rendezvous_file.parent.iterdir() and time.monotonic() < deadline:
                time.sleep(0.05)
            host, port_text = self.rendezvous_file.read_text().split()
            return stores.TCPStore(host, int(port_text), self.world_size, False, patience)
        except (RuntimeError, FileNotFoundError) as error:
            raise PlmflowError(
                f"rank {self.number} of {self.world_size}",
                f"the ranks did not all meet within {_JOIN_SECONDS} s ({error})",
                "Check that the nodes reach one another by name, or set MASTER_ADDR to the first one's address.",
            ) from None


ALONE = Rank()


def _own_address() -> str:
    """Find this node's address. MASTER_ADDR is often left over from elsewhere, and counts only if it leads here."""
    if given := os.environ.get("MASTER_ADDR"):
        try:
            with socket.create_server((given, 0)):
                return given
        except OSError:
            log.warning("MASTER_ADDR is %s, which is not the first rank's node, so it is ignored", given)
    return socket.gethostname()
