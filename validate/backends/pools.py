"""Maps a function over items, in order, on any `concurrent.futures` executor."""

import contextlib
import contextvars
import functools
import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import TypeVar

from esseen.backends import cores, reads
from esseen.errors import is_bad_input

Item = TypeVar("Item")
Result = TypeVar("Result")

_QUEUED_FOR_EACH = 3
_POLL_SECONDS = 0.5
_IDLE_SECONDS = 60


class Unavailable(Exception):
    """The work cannot be done there, for the reason that follows "because". Doing it here loses only time."""


@dataclass(frozen=True)
class Pool:
    """An executor that does `width` things at once.

    Attributes:
        require_alive: Raises `Unavailable` if waiting any longer is hopeless.
        abandon: Stops work that is under way and no longer wanted.
    """

    executor: Executor
    width: int
    require_alive: Callable[[], object] = lambda: None
    abandon: Callable[[], object] = lambda: None

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], deadline: float
    ) -> Generator[Result, None, None]:
        """The results that are ready by the deadline on the monotonic clock. Only a few items are queued at a time."""
        waiting = iter(items)
        queued = deque[Future[tuple[Result, list[str]]]]()
        make_call = reads.with_paths_read if reads.is_noting() else _unwatched
        try:
            while time.monotonic() < deadline:
                for item in itertools.islice(waiting, _QUEUED_FOR_EACH * self.width - len(queued)):
                    # As one object, because Dask would take a tuple apart.
                    queued.append(self.executor.submit(functools.partial(make_call, functools.partial(function, item))))
                if not queued:
                    return
                # Not by the timeout of `result`, whose error could not be told from one that the call raised.
                wait([queued[0]], _POLL_SECONDS)
                if not queued[0].done():
                    self.require_alive()
                    continue
                result, paths = queued[0].result()
                queued.popleft()
                reads.note(paths)
                yield result
        except Exception as error:
            if isinstance(error, Unavailable) or is_bad_input(error):
                raise
            self.require_alive()
            raise Unavailable(f"it failed there ({type(error).__name__}: {error})".replace("\n", " ")) from None
        finally:
            if queued:
                with contextlib.suppress(Exception):
                    self.abandon()
                    for future in queued:
                        future.cancel()


def _unwatched(call: Callable[[], Result]) -> tuple[Result, list[str]]:
    return call(), []


@contextlib.contextmanager
def threads(width: int) -> Iterator[Pool]:
    """Threads that see the caller's context variables."""
    context = contextvars.copy_context()
    with (
        cores.one_blas_thread(),
        ThreadPoolExecutor(
            width, "esseen", lambda: [variable.set(value) for variable, value in context.items()]
        ) as pool,
    ):
        yield Pool(pool, width, abandon=functools.partial(pool.shutdown, cancel_futures=True))


def lasting_environment() -> dict[str, str]:
    """The environment without the variable that pytest rewrites for each test."""
    return {name: text for name, text in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def processes(width: int) -> Pool:
    """Fresh interpreters. They serve later studies too, until the environment, the folder or the path changes."""
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        width,
        timeout=_IDLE_SECONDS,
        env=lasting_environment() | dict.fromkeys(cores.BLAS_VARIABLES, "1"),
        initializer=_start_process,
        initargs=(os.getcwd(), sys.path.copy()),
    )
    return Pool(executor, width, abandon=functools.partial(executor.shutdown, kill_workers=True))


def _start_process(folder: str, path: list[str]) -> None:
    from esseen.backends.lifetime import end_with_parent

    end_with_parent()
    os.chdir(folder)
    sys.path[:] = path
