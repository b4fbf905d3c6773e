"""Threads, for kernels: they release the GIL, keep no state and draw from `rng` alone."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from esseen.executors.interface import Result
from esseen.studies.calls import Caller, watching_threads


@dataclass
class Threads:
    caller: Caller
    width: int
    pool: ThreadPoolExecutor

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[float], Result]:
        future = self.pool.submit(contextvars.copy_context().run, function, self.caller, *arguments)
        return lambda _: future.result()


@contextlib.contextmanager
def start(caller: Caller, width: int) -> Iterator[Threads]:
    pool = ThreadPoolExecutor(width, "esseen")
    with watching_threads(caller.conditions):
        try:
            yield Threads(caller, width, pool)
        finally:
            pool.shutdown(cancel_futures=True)
