"""How a job that Snakemake submitted goes back into Slurm's queue, to carry on from what it has stored.

It keeps its number, so Snakemake just goes on waiting for it.
"""

import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from plmflow.core import slurm
from plmflow.core.errors import PlmflowError

log = logging.getLogger(__name__)

# This share of the job's time, up to so many seconds, is left for ending in good order.
_MARGIN_SHARE, _MARGIN_SECONDS = 0.25, 600

_listeners: list[Callable[[], None]] = []


def margin_for(seconds: float) -> float:
    return min(_MARGIN_SHARE * seconds, _MARGIN_SECONDS)


def deadline_of(job: str) -> float | None:
    try:
        left = slurm.seconds_left(job)
    except PlmflowError as error:
        log.warning("this job's time limit is unknown, so it cannot requeue itself: %s", error)
        return None
    return left and time.time() + left - margin_for(left)


def requeue(job: str) -> bool:
    """Requeue the job, and tell whether that worked. A job that is being cancelled is left to end."""
    try:
        if (found := slurm.state_of(job)) is None or found[0] != "RUNNING":
            return False
        log.info("going back into the queue, to carry on from what is stored")
        slurm.ask("scontrol", "requeue", job)
    except PlmflowError as error:
        log.warning("this job cannot requeue itself: %s. Set 'retries' in the profile to submit it again.", error.cause)
        return False
    return True


def note_stored_piece() -> None:
    """Note that a piece of work has been stored, which a later start of this job would skip."""
    for listener in _listeners:
        listener()


@contextmanager
def carrying_on(job: str) -> Iterator[None]:
    """Requeue on notice of pre-emption, and near the time limit too once this start has stored a piece.

    Without that condition, a job whose first piece outlasts its limit would circle for ever.
    """
    timers: list[threading.Timer] = []
    has_stored = False

    def watch_the_clock() -> None:
        nonlocal has_stored
        if not has_stored and (deadline := deadline_of(job)):
            timers.append(threading.Timer(deadline - time.time(), requeue, [job]))
            timers[-1].start()
        has_stored = True

    def end(number: int, _: object) -> None:
        # Slurm repeats the signal, which must not interrupt the removal of scratch files.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        requeue(job)
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, end)
    signal.signal(signal.SIGUSR1, lambda *_: has_stored and requeue(job))
    _listeners.append(watch_the_clock)
    try:
        yield
    finally:
        _listeners.remove(watch_the_clock)
        for timer in timers:
            timer.cancel()
