"""The errors that esseen raises for bad input and for a full disk."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class UsageError(ValueError):
    """A subject, setting or file that esseen cannot use. The message names the cause and the fix."""

    esseen_bad_input = True


class Unreadable(UsageError):
    """A subject returns what cannot be kept as numbers, although a statistic of it may be."""


class BrokenReplicate(Exception):
    """Breaks one replicate. Its text follows "the replicate", is esseen's own, and so may stand in a stored file."""


class FullDisk(UsageError):
    """It stops the run, since whatever came after it could not be saved."""

    PYTEST_STATUS = errno.ENOSPC


@contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise FullDisk(
            f"Cannot write to {folder}: {error.strerror}. Free some space, and continue a run with --resume."
        ) from None


def duplicate_name(name: str, first: str, second: str) -> str:
    return (
        f"Two studies are named {name!r} ({first}, and {second}), and would share their random numbers. "
        "Give each its own name=, or share one study through a fixture."
    )


def is_bad_input(error: BaseException) -> bool:
    """True also for the kernels' own error, which carries the same flag because neither package imports the other."""
    return getattr(error, "esseen_bad_input", False) is True
