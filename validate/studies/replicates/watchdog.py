"""Interrupts a subject that is still running long after the time limit."""

import contextlib
import math
import signal
import threading
from collections.abc import Iterator

from esseen.studies.settings import is_inside_subject

GRACE_SECONDS = 10.0
"""A call that began in time may take this much longer, as a first one that compiles does."""


class Overdue(BaseException):
    """It is no Exception, so that neither the subject nor the count of broken replicates takes it for one."""


@contextlib.contextmanager
def interrupting_after(time_limit: float) -> Iterator[None]:
    """Raise `Overdue` inside the subject. That takes a Unix signal, which only the main thread gets."""
    is_main = threading.current_thread() is threading.main_thread()
    if math.isinf(time_limit) or not (is_main and hasattr(signal, "setitimer")) or is_inside_subject():
        yield
        return

    def interrupt(*_: object) -> None:
        if is_inside_subject():
            raise Overdue

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, min(time_limit + GRACE_SECONDS, 1e8), 1.0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
