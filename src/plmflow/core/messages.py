"""Progress and messages, on standard error and in a job's log."""

import logging
import time
from datetime import datetime, timedelta
from pathlib import Path

from humanfriendly import format_size

ERROR_PREFIX = "plmflow: error: "
WARNING_PREFIX = "plmflow: warning: "
# A job's log has every attempt at it, each after such a line.
_START = "---- started "

log = logging.getLogger(__name__)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefixes = {logging.ERROR: ERROR_PREFIX, logging.WARNING: WARNING_PREFIX}
        return prefixes.get(record.levelno, "plmflow: ") + super().format(record)


def show_messages(log_file: Path | None = None) -> None:
    logger = logging.getLogger("plmflow")
    logger.handlers = [logging.StreamHandler()]
    if log_file:
        log_file.parent.mkdir(parents=True, exist_ok=True)
        logger.addHandler(logging.FileHandler(log_file, encoding="utf-8"))
    for handler in logger.handlers:
        handler.setFormatter(_Formatter())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def note_start(log_file: Path | None) -> None:
    if log_file:
        with log_file.open("a", encoding="utf-8") as file:
            file.write(f"{_START}{datetime.now():%F %T}\n")


def last_attempt(lines: list[str]) -> list[str]:
    """Return those lines of a job's log that its last attempt wrote."""
    return lines[max((number for number, line in enumerate(lines) if line.startswith(_START)), default=0) :]


def log_file() -> Path | None:
    handlers = logging.getLogger("plmflow").handlers
    return next((Path(handler.baseFilename) for handler in handlers if isinstance(handler, logging.FileHandler)), None)


def format_bytes(size: float) -> str:
    return str(format_size(int(float(f"{size:.3g}"))))


class Progress:
    """A logger of the time left, which writes soon at first and then ever more rarely, so that logs stay short."""

    def __init__(self, label: str, total: int | None, done: int = 0) -> None:
        self._label, self._total, self._done_at_start = label, total, done
        self._started = time.monotonic()
        self._next_report = 5.0

    def update(self, done: int, detail: str = "") -> None:
        elapsed = time.monotonic() - self._started
        if elapsed < self._next_report or done <= self._done_at_start:
            return
        self._next_report = elapsed + min(elapsed, 300)
        parts = [detail] if detail else []
        if self._total:
            seconds_left = max(0, self._total - done) * elapsed / (done - self._done_at_start)
            parts += [f"{done / self._total:.0%}", f"ETA {timedelta(seconds=round(seconds_left))}"]
        log.info("%s: %s", self._label, ", ".join(parts))
