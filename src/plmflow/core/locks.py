"""One writer for each folder, across nodes, whatever the file system's own locks are worth."""

import errno
import fcntl
import logging
import random
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from plmflow.core.errors import PlmflowError
from plmflow.core.holders import Holder, holders_of, marked

log = logging.getLogger(__name__)

# Linux's `struct flock`, for writing the whole file. Unlike flock's, these locks cross nodes on GPFS.
_WHOLE_FILE = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0)
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)
# How long to wait for a holder of whom nobody can say whether it lives.
_PATIENCE_SECONDS = 600


@contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Be the only writer of `folder`. Gives the lock's descriptor, which a child may inherit."""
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
    """Each comer leaves its mark and then looks for others', so two that come at once cannot both see none."""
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
    """True too if that cannot be told."""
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
