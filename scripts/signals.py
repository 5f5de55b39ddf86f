"""What the commands that run until they are stopped share."""

from __future__ import annotations

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..client.log import log
from ..common.console import note, progress


@contextmanager
def warnings_shown() -> Iterator[None]:
    """Print what the client logs, as it happens."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.levelno < logging.WARNING:
                note(record.getMessage())
            else:
                progress.print(f"warning: {record.getMessage()}", style="yellow")

    printer, level = Printer(), log.level
    log.setLevel(logging.INFO)  # which says where an earlier file is kept
    log.addHandler(printer)
    try:
        yield
    finally:
        log.removeHandler(printer)
        log.setLevel(level)


@contextmanager
def stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM drains what was read. A second Ctrl-C ends at once."""

    def drain(*_: object) -> None:
        stop()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {number: signal.signal(number, drain) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
