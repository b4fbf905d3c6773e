"""Starts long tests first, so that no worker is left alone with one at the end."""

from collections.abc import Sequence
from typing import TypeVar

Test = TypeVar("Test")

LONG_SECONDS = 5.0


def long_first(tests: Sequence[Test], seconds: Sequence[float], workers: int) -> list[Test]:
    """The short ones keep their order, in which they share fixtures.

    xdist starts each worker on two neighbours, if there are enough. Of those, long is paired with short.
    """
    if workers < 2 or max(seconds, default=0) < LONG_SECONDS:
        return list(tests)
    order = sorted(range(len(tests)), key=lambda index: -seconds[index] if seconds[index] >= LONG_SECONDS else 0)
    if len(order) >= (dealt := 2 * workers):
        order[:dealt] = [order[rank] for worker in range(workers) for rank in (worker, dealt - 1 - worker)]
    return [tests[index] for index in order]
