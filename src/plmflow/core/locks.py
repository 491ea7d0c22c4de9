"""One writer for each folder, across nodes.

File locks fail on some cluster file systems, and on others hold only within one node. So a process also marks what
it works on with an empty file, whose name says who it is.
"""

import errno
import fcntl
import glob
import logging
import os
import random
import socket
import struct
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError

log = logging.getLogger(__name__)

_MARK = ".held@"
# This variable is set where Slurm's own have been dropped from a process that runs in a job.
SURROUNDING_JOB = "PLMFLOW_SURROUNDING_JOB"

State = Literal["running", "unknown", "dead"]


@dataclass(frozen=True)
class Holder:
    """A process that has marked a folder. All of this is in the mark's name, which appears whole or not at all."""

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
        """Return a cause and a remedy, for a holder whose state is unknown."""
        job = f" (Slurm job {self.job})" if self.job else ""
        return (
            f"process {self.pid} on {self.host}{job} may still be at work, which cannot be told from this machine",
            f"Run the command on {self.host}. If you know that nothing of yours runs there, "
            f"clear its marks with: find -L . -name '.*{_MARK}{self.host}@*' -exec rm {{}} +",
        )


@contextmanager
def marked(folder: Path) -> Iterator[Path]:
    """Mark the folder as in use by this process, without keeping others out."""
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
    """Return the Slurm job's cluster, number and count of requeues, as a mark has them."""
    # A shell that salloc opened has the job's number too, but outlives the job.
    if "SLURMD_NODENAME" not in os.environ or "SLURM_JOB_ID" not in os.environ:
        return os.environ.get(SURROUNDING_JOB, "@@0")
    cluster, restarts = os.environ.get("SLURM_CLUSTER_NAME", ""), os.environ.get("SLURM_RESTART_COUNT", "0")
    return f"{cluster}@{os.environ['SLURM_JOB_ID']}@{restarts}"


def holders_of(folder: Path) -> list[Holder]:
    """List the processes that have marked a folder, including dead ones."""
    return _listed(folder.absolute().parent, glob.escape(folder.name))


def holders_in(parent: Path) -> list[Holder]:
    """List the holders of everything in a folder."""
    return _listed(parent, "*")


def _listed(parent: Path, pattern: str) -> list[Holder]:
    files = parent.glob(f".{pattern}{_MARK}{'@'.join('*' * 9)}")
    return [Holder(file, *file.name.split("@")[-9:-1]) for file in sorted(files)]


def _this_machine() -> tuple[str, str, str]:
    """Name the scope in which process numbers agree: a host since its last boot, and a container within it."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return socket.gethostname(), boot, str(Path("/proc/self/ns/pid").stat().st_ino)


def _status_of(pid: int) -> list[str]:
    """Read the fields of /proc's `stat` after the name. The state is the first, and the start time the twentieth."""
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


# This is Linux's `struct flock`, for writing the whole file. Unlike flock's, these locks cross nodes on GPFS.
_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
# We wait this long for a holder of whom nobody can say whether it is alive.
_PATIENCE_SECONDS = 600


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Become the only writer of `folder`, and yield the lock's descriptor, which a child may inherit."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(folder).open("a") as lock:
        try:
            if _is_locked_by_the_system(folder):
                log.info("waiting for another job that is writing %s", folder)
                # This waits only if the holder is of the older kind.
                with suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    fcntl.flock(lock, fcntl.LOCK_UN)
            fcntl.fcntl(lock, fcntl.F_OFD_SETLKW, _WHOLE_FILE)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        with _as_only_holder(folder):
            yield lock.fileno()


def _as_only_holder(folder: Path) -> ExitStack:
    """Leave a mark and then look for others' marks, so that two who come at once cannot both see none."""
    pause, doubted_since, has_said = 0.05, time.monotonic(), False
    while True:
        with ExitStack() as stack:
            own = stack.enter_context(marked(folder))
            states = {holder: holder.state() for holder in holders_of(folder) if holder.file != own}
            for holder in (holder for holder, state in states.items() if state == "dead"):
                holder.file.unlink(missing_ok=True)
            if not (others := [holder for holder, state in states.items() if state != "dead"]):
                return stack.pop_all()
        is_running = "running" in states.values()
        if is_running:
            doubted_since = time.monotonic()
        elif time.monotonic() - doubted_since > _PATIENCE_SECONDS:
            raise PlmflowError(folder, *others[0].doubt())
        if not has_said:
            doubt = "" if is_running else ": {}. {}".format(*others[0].doubt())
            log.info("waiting for another job that is writing %s%s", folder, doubt)
        time.sleep(random.uniform(0, pause))
        pause, has_said = min(30, 1.5 * pause), True


def lock_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def is_locked(folder: Path) -> bool:
    """Tell whether a process is at work on the folder. The answer is also True if that cannot be told."""
    return _is_locked_by_the_system(folder) or bool(not_known_dead(holders_of(folder)))


def not_known_dead(holders: Iterable[Holder]) -> list[Holder]:
    return [holder for holder in holders if holder.state() != "dead"]


def _is_locked_by_the_system(folder: Path) -> bool:
    with suppress(OSError), lock_file(folder).open() as lock:
        with suppress(OSError):
            if struct.unpack_from("h", fcntl.fcntl(lock, fcntl.F_OFD_GETLK, _WHOLE_FILE))[0] != fcntl.F_UNLCK:
                return True
        try:
            # A job that plmflow 0.3.0 began holds this kind, and leaves no mark.
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
