"""The notices of a long wait: one beforehand, and then a line now and then. Nothing recorded depends on the clock."""

import time
from collections.abc import Callable

from esseen.studies.settings import Recorder

QUIET_SECONDS = 5.0
"""Work that is over within this is never forecast, and by then its pace is known."""
LONG_SECONDS = 30.0
"""A wait of this length is announced, and no more than this passes between two lines."""


class Wait:
    """One piece of work, from its start."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._started = time.monotonic()
        self._next_line = 2 * QUIET_SECONDS
        self._is_announced = False

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    @property
    def is_line_due(self) -> bool:
        return self.elapsed > self._next_line

    def announce(self, surely_left: float, likely_left: Callable[[], float], words: Callable[[float], str]) -> None:
        """Say once that the work will take long, if it will. `words` gets the seconds that it takes in all."""
        if self._is_announced or self.elapsed + surely_left <= QUIET_SECONDS:
            return
        seconds = self.elapsed + likely_left()
        if seconds > LONG_SECONDS:
            self._is_announced = True
            self._say(words(seconds))

    def report(self, words: str) -> None:
        """Say how far the work has come, if a line is due."""
        if self.is_line_due:
            self._say(words)

    def _say(self, notice: str) -> None:
        self._next_line = self.elapsed + LONG_SECONDS
        self._recorder.notify(notice)
