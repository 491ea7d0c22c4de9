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

    @classmethod
    def for_a_command(cls) -> "Allocation":
        """A share that is polite on a login node."""
        return cls(threads=min(4, os.cpu_count() or 1), memory_mb=8000)

    @property
    def memory_bytes(self) -> int:
        return self.memory_mb * 1_000_000
