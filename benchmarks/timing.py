"""Timing in alternate rounds, and keeping to one core."""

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


def best_seconds(
    *works: Callable[[], object], clock: Callable[[], float] = time.perf_counter, rounds: int = ROUNDS
) -> NDArray[np.float64]:
    """Rounds alternate, so a busy machine slows all alike."""
    return np.min([[_seconds(work, clock) for work in works] for _ in range(rounds)], axis=0)


def best_cpu_seconds(*works: Callable[[], object]) -> NDArray[np.float64]:
    """Summed over the threads of this process, and without the time that others hold the core."""
    return best_seconds(*works, clock=time.process_time)


def _seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    work()
    return clock() - start
