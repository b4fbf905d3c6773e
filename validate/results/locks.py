"""Locks on folders. They leave no file behind, and end with their process, however that ends."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """False if another process has the lock and `wait` is off. Where a system has no locks, nobody has it."""
    if sys.platform == "win32":
        yield True
        return
    import fcntl

    descriptor, free = os.open(folder, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            free = not isinstance(error, BlockingIOError)
        yield free
    finally:
        os.close(descriptor)
