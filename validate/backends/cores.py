"""The cores that a process may use."""

import contextlib
import functools
import os
import sys
from typing import Any

from esseen.errors import UsageError

BLAS_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def read_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1024):
        raise UsageError(f"give a whole number of workers from 1 to 1024, not {text!r}")
    return int(text)


def usable() -> int:
    """ESSEEN_WORKERS, or else the cores that the affinity and a container's quota allow."""
    import multiprocessing

    from loky import cpu_count

    if multiprocessing.parent_process():
        return 1  # Whoever started this process has shared out the cores already.
    try:
        return read_count(os.environ.get("ESSEEN_WORKERS") or str(min(cpu_count(), 1024)))
    except UsageError as error:
        raise UsageError(f"For ESSEEN_WORKERS, {error}.") from None


def one_blas_thread(wanted: bool = True) -> contextlib.AbstractContextManager[Any]:
    return _thread_pools(len(sys.modules)).limit(limits=1) if wanted else contextlib.nullcontext()


@functools.lru_cache(maxsize=1)
def _thread_pools(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import brings a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
