"""What a job may use. Libraries size themselves from the whole node unless told otherwise."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Allocation:
    threads: int = 1
    memory_mb: int = 2000
    gpus: int = 0
    scratch: Path = field(default_factory=lambda: Path(tempfile.gettempdir()))
    nodes: int = 1
    """The number of nodes. Threads and memory are for each node, and GPUs are for all of them together."""
    cpu_ranks: int = 1
    """The number of training processes on each node, where there is no GPU."""
    is_own_slurm_job: bool = False
    """Whether Snakemake submitted this job. An allocation that the user made is not ours to requeue."""

    @property
    def slurm_job(self) -> str | None:
        """The number of the Slurm job that may be requeued."""
        return os.environ.get("SLURM_JOB_ID") if self.is_own_slurm_job else None

    @property
    def ranks_per_node(self) -> int:
        return self.gpus // self.nodes or self.cpu_ranks

    @classmethod
    def for_a_command(cls) -> "Allocation":
        """Return a share of the machine that is polite on a login node."""
        return cls(threads=min(4, os.cpu_count() or 1), memory_mb=8000)

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * 1_000_000
