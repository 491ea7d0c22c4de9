"""Why a job should save and stop before its run is finished."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from plmflow.core.errors import PlmflowError

# The message of a job that ended in good order has these words.
SAVED_AND_STOPPED = "and saved"
SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class Diverged(PlmflowError):
    rank_status = 76
    """The exit status by which a rank tells its launcher of this."""

    @classmethod
    def at(cls, run: object, what: str, step: int | None) -> "Diverged":
        cause = f"{what} not finite" + (f" at step {step}" if step else "")
        return cls(run, cause, "The last good state is kept. Lower training.learning_rate.")


class Stopped(PlmflowError):
    """The run is saved, has made progress, and should go on in another job."""

    rank_status: ClassVar[int]
    reason: ClassVar[str]

    @classmethod
    def at(cls, run: object, step: int | None) -> "Stopped":
        cause = f"{cls.reason}, {SAVED_AND_STOPPED}" + (f" at step {step}" if step else "")
        return cls(run, cause, "Run the same command to go on.")


class OutOfTime(Stopped):
    rank_status, reason = 75, "out of time"


class Terminated(Stopped):
    rank_status, reason = 77, "stopped by a signal"


@dataclass
class StopRequests:
    deadline: float | None = None
    is_terminated: bool = False
    is_warned: bool = False

    def note(self, number: int) -> None:
        if number == signal.SIGUSR1:
            self.is_warned = True
        else:
            self.is_terminated = True

    def is_out_of_time(self, seconds_needed: float) -> bool:
        return self.is_warned or (self.deadline is not None and time.time() + seconds_needed >= self.deadline)


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda received, _: handle(received)) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
