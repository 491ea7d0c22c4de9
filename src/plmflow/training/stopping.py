"""Why a job should save and stop before its run is finished."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from plmflow.core.errors import PlmflowError

# In the message of a job that ended in good order.
SAVED_AND_STOPPED = "and saved"
SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)


class Diverged(PlmflowError):
    rank_status = 76
    """How a rank tells its launcher."""

    @classmethod
    def at(cls, run: object, what: str, step: int | None) -> "Diverged":
        cause = f"{what} not finite" + (f" at step {step}" if step else "")
        return cls(run, cause, "The last good state is kept. Lower training.learning_rate.")


class OutOfTime(PlmflowError):
    """The run is saved, has made progress, and should go on in another job."""

    exit_status = 75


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

    def is_out_of_time(self, step_seconds: float) -> bool:
        return self.is_warned or (self.deadline is not None and time.time() + step_seconds >= self.deadline)


@contextmanager
def handling_signals(handle: Callable[[int], None]) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda received, _: handle(received)) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
