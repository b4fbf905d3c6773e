"""How many cores a study may use, so that threads, processes, xdist and BLAS together never ask for more than exist."""

import contextlib
import functools
import multiprocessing
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esseen import context
from esseen.errors import UsageError

BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def usable() -> int:
    """ESSEEN_WORKERS, or else the cores that the affinity and a container's quota allow."""
    if text := os.environ.get("ESSEEN_WORKERS"):
        if not (text.isdecimal() and 1 <= int(text) <= 1024):
            raise UsageError(f"ESSEEN_WORKERS must be a whole number from 1 to 1024, not {text!r}.")
        return int(text)
    from loky import cpu_count

    return int(cpu_count())


def lend(folder: Path, name: str) -> None:
    """For an xdist worker that has no more tests to run."""
    with contextlib.suppress(OSError):
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.idle").touch()


@contextlib.contextmanager
def borrowed(most: int) -> Iterator[int]:
    """Up to `most` cores, this process's own among them."""
    state = context.current()
    if multiprocessing.parent_process():
        # Whoever started this process has shared out the cores already.
        yield 1
    elif state.idle_cores is None:
        yield min(most, state.workers or usable())
    else:
        taken: list[Path] = []
        try:
            for idle in sorted(state.idle_cores.glob("*.idle"))[: most - 1]:
                # Of workers that rename one file at once, only one succeeds.
                with contextlib.suppress(OSError):
                    taken.append(idle.rename(idle.with_suffix(".busy")))
            yield 1 + len(taken)
        finally:
            for busy in taken:
                with contextlib.suppress(OSError):
                    busy.rename(busy.with_suffix(".idle"))


def one_blas_thread() -> contextlib.AbstractContextManager[object]:
    limit: contextlib.AbstractContextManager[object] = _thread_pools(len(sys.modules)).limit(limits=1)
    return limit


def sharing_with_xdist() -> contextlib.AbstractContextManager[object]:
    """Each worker has one core, unless the environment gives BLAS a number of threads."""
    chosen = any(name in os.environ for name in BLAS_VARIABLES)
    crowded = context.current().idle_cores is not None and not context.is_inside_subject()
    return one_blas_thread() if crowded and not chosen else contextlib.nullcontext()


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import brings a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
