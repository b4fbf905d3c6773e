"""Locks on folders, which end with their process, however that ends."""

import contextlib
import os
import random
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(folder: Path, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """False if another process has the lock and `wait` is off. Where a disk has no locks, nobody has it."""
    if sys.platform == "win32":
        yield from _by_marker(folder, shared, wait)
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    free = True
    try:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            free = not isinstance(error, BlockingIOError)
        yield free
    finally:
        os.close(descriptor)


def _by_marker(folder: Path, shared: bool, wait: bool) -> Iterator[bool]:
    """Windows cannot lock a folder, so each holder leaves a file that names its process. Rivals both step back."""
    import psutil

    def process_of(pid: int) -> str:
        return f"{pid}-{psutil.Process(pid).create_time():.0f}"

    def is_live(marker: Path) -> bool:
        process = marker.name.split("_")[1]
        with contextlib.suppress(psutil.NoSuchProcess):
            if process_of(int(process.partition("-")[0])) == process:
                return True
        marker.unlink(missing_ok=True)
        return False

    own = folder / f".lock_{process_of(os.getpid())}_{uuid.uuid4().hex}"
    while True:
        own.touch()
        try:
            free = shared or not any(is_live(marker) for marker in folder.glob(".lock_*_*") if marker != own)
            if free or not wait:
                yield free
                return
        finally:
            own.unlink(missing_ok=True)
        time.sleep(random.SystemRandom().uniform(0, 0.2))
