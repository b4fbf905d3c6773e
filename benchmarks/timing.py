"""Timing in alternate rounds, on one core."""

import os
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ROUNDS = 7


def use_one_core() -> bool:
    """Pin this thread and all that it starts, and say whether the system allows that."""
    if not hasattr(os, "sched_setaffinity"):
        return False
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    return True


def best_seconds(*works: Callable[[], object]) -> NDArray[np.float64]:
    """The least CPU time of each, over all threads of this process. Rounds alternate, so a busy machine slows all."""
    return np.min([[_seconds(work) for work in works] for _ in range(ROUNDS)], axis=0)


def _seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start
