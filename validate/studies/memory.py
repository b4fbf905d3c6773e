"""Refuses a study that would not fit in memory, before it is drawn."""

import sys
from pathlib import Path

import psutil

from esseen.errors import UsageError

# A store doubles as it grows, and a check makes working copies.
_COPIES = 3
_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """The bytes that this process may still take, of the machine and under the limits of a container or of ulimit."""
    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    if sys.platform == "linux":
        limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
        room += [int(limit) - used.rss for limit in limits if limit.isdecimal()]
        if (addresses := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(addresses - used.vms)
    return max(int(min(room)), 0)


def copies_that_fit() -> int:
    """A copy of the subject may need as much memory as this process ever has."""
    if sys.platform != "linux":
        return sys.maxsize
    import resource

    return free_memory() // (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def require_room(name: str, count: int, drawn: int, bytes_a_replicate: int) -> None:
    """Before the first replicate its size is unknown, and the least that any takes would understate the need."""
    stored = count * bytes_a_replicate
    if not drawn or _COPIES * stored < _ALWAYS_FITS:
        return
    room = free_memory() + drawn * bytes_a_replicate
    if _COPIES * stored > room:
        raise UsageError(
            f"{name} is too large for memory: {count:,} replicates take {_gigabytes(stored)}, and {_COPIES} times that "
            f"while they are checked, but {_gigabytes(room)} is free. At most "
            f"{room // (_COPIES * bytes_a_replicate):,} fit. Return fewer components, use fewer sizes, or lower "
            "first_look= and max_replicates=."
        )


def _gigabytes(count: int) -> str:
    return f"{count / 1e9:,.{1 if count >= 1e9 else 2}f} GB"
