"""Errors that a user can act on, and how a program ends on them."""

import difflib
import errno
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


_TRAIN_EXTRA = ("deepspeed", "safetensors", "torch")


class PlmflowError(Exception):
    """A failure with a known place, cause and remedy. It is shown without a traceback."""

    exit_status = 3

    def __init__(self, place: object, cause: str, remedy: str) -> None:
        super().__init__(place, cause, remedy)
        self.place, self.cause, self.remedy = place, cause, remedy

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}. {self.remedy}"


class InputError(PlmflowError):
    """An error in something that the user gave."""

    exit_status = 2


def first_line(error: Exception) -> str:
    """Return the first line of another library's message, to quote as a cause."""
    return str(error).strip().partition("\n")[0]


def suggest(name: str, known: Iterable[str]) -> str:
    """Word the remedy for an unknown name, which gives the nearest known name and all the choices."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    guess = f"Did you mean '{nearest[0]}'? " if nearest and not name.isdigit() else ""
    return f"{guess}The choices are: {', '.join(choices) or 'none'}."


@contextmanager
def until_the_reader_stops() -> Iterator[None]:
    """End the block quietly when a reader of standard output, such as `head`, has had enough."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def exit_status_of(action: Callable[[], None]) -> int:
    """Run a program's main action, report how it failed if it did, and give its exit status."""
    try:
        with until_the_reader_stops():
            action()
    except PlmflowError as error:
        log.error("%s", error)
        return error.exit_status
    except OSError as error:
        log.error("%s", _explain(error))
        return PlmflowError.exit_status
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _TRAIN_EXTRA:
            remedy = "Run 'make install', or install plmflow with its extra 'train'."
            log.error("%s", PlmflowError(error.name, "this package is not installed", remedy))
        else:
            log.exception("this is a fault in plmflow, not in your input. Please report it, with this traceback.")
        return PlmflowError.exit_status
    return 0


def _explain(error: OSError) -> PlmflowError:
    disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    remedy = "Free disk space or raise the quota" if disk_full else "Check the path and its permissions"
    return PlmflowError(
        error.filename or "reading or writing a file",
        error.strerror or str(error),
        f"{remedy}, then run the same command again; finished work is kept.",
    )
