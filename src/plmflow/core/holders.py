"""Who is at work on a folder, told by empty files beside it.

File locks fail on some cluster file systems, and on others hold only within one node. A file's name does neither.
"""

import glob
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError

_MARK = ".held@"
# Set where Slurm's own variables have been dropped from a process that runs in a job.
SURROUNDING_JOB = "PLMFLOW_SURROUNDING_JOB"

State = Literal["running", "unknown", "dead"]


@dataclass(frozen=True)
class Holder:
    """A process. All of this is in the file's name, which appears whole or not at all."""

    file: Path
    host: str
    boot: str
    pid_namespace: str
    pid: str
    started: str
    cluster: str
    job: str
    restarts: str

    def state(self) -> State:
        if (self.host, self.boot, self.pid_namespace) == _this_machine():
            return "running" if _is_alive(int(self.pid), self.started) else "dead"
        if self.job:
            with suppress(PlmflowError):
                if slurm.has_processes(self.cluster, self.job, int(self.restarts)):
                    return "running"
                is_hidden = "jobs" in slurm.cluster_settings().get("PrivateData", "") and not self._is_ours()
                return "unknown" if is_hidden else "dead"
        host, boot, _ = _this_machine()
        return "dead" if self.host == host and self.boot != boot else "unknown"

    def _is_ours(self) -> bool:
        return not self.file.exists() or self.file.stat().st_uid == os.getuid()

    def doubt(self) -> tuple[str, str]:
        """A cause and a remedy, for one whose state is unknown."""
        job = f" (Slurm job {self.job})" if self.job else ""
        return (
            f"process {self.pid} on {self.host}{job} may still be at work, which cannot be told from this machine",
            f"Run the command on {self.host}. If you know that nothing of yours runs there, "
            f"clear its marks with: find -L . -name '.*{_MARK}{self.host}@*' -exec rm {{}} +",
        )


@contextmanager
def marked(folder: Path) -> Iterator[Path]:
    """Be one of the folder's holders, without keeping others out."""
    facts = [
        *_this_machine(),
        str(os.getpid()),
        _status_of(os.getpid())[19],
        slurm_job_of_this_process(),
        uuid.uuid4().hex[:6],
    ]
    file = folder.absolute().with_name(f".{folder.name}{_MARK}{'@'.join(facts)}")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    try:
        yield file
    finally:
        file.unlink(missing_ok=True)


def slurm_job_of_this_process() -> str:
    """Its cluster, number and count of requeues, as a mark has them."""
    # A shell that salloc opened has the job's number too, but outlives the job.
    if "SLURMD_NODENAME" not in os.environ or "SLURM_JOB_ID" not in os.environ:
        return os.environ.get(SURROUNDING_JOB, "@@0")
    cluster, restarts = os.environ.get("SLURM_CLUSTER_NAME", ""), os.environ.get("SLURM_RESTART_COUNT", "0")
    return f"{cluster}@{os.environ['SLURM_JOB_ID']}@{restarts}"


def holders_of(folder: Path) -> list[Holder]:
    """Dead ones too."""
    return _listed(folder.absolute().parent, glob.escape(folder.name))


def holders_in(parent: Path) -> list[Holder]:
    """Of everything in a folder."""
    return _listed(parent, "*")


def _listed(parent: Path, pattern: str) -> list[Holder]:
    files = parent.glob(f".{pattern}{_MARK}{'@'.join('*' * 9)}")
    return [Holder(file, *file.name.split("@")[-9:-1]) for file in sorted(files)]


def _this_machine() -> tuple[str, str, str]:
    """Where process numbers mean the same: a host since its last boot, and a container within it."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return socket.gethostname(), boot, str(Path("/proc/self/ns/pid").stat().st_ino)


def _status_of(pid: int) -> list[str]:
    """The fields after the program's name: the state is the first, and the starting time the twentieth."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def _is_alive(pid: int, started: str) -> bool:
    try:
        os.kill(pid, 0)
        status = _status_of(pid)
    except PermissionError:
        return True
    except (ProcessLookupError, FileNotFoundError):
        return False
    return status[0] != "Z" and status[19] == started
