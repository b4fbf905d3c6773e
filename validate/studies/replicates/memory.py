"""Refuses a study that would not fit in memory, before it is drawn."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from esseen.errors import UsageError

# A store doubles as it grows, and a check makes working copies.
_COPIES = 3
_ALWAYS_FITS = 2**26
_ROOT = Path("/")
# By the controller that /proc/self/cgroup names (none in v2): the mount, the limit, the usage, and the prefix of the
# lines of memory.stat that count a group's descendants too.
_CGROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> int:
    """The bytes that this process may still take, of the machine and under the limits of its cgroups or of ulimit."""
    process = psutil.Process()
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += _room_in_cgroups()
        addresses = process.rlimit(psutil.RLIMIT_AS)[0]
        if addresses != psutil.RLIM_INFINITY:
            room.append(addresses - process.memory_info().vms)
    return max(int(min(room)), 0)


def _room_in_cgroups() -> Iterator[int]:
    """What each limit of a container, a SLURM job or a systemd unit leaves: limit - usage + reclaimable file cache.

    A limit on any ancestor of the process's group binds too. A container may see only its own group, at the mount.
    """
    membership = _ROOT / "proc/self/cgroup"
    for line in os.fsdecode(membership.read_bytes()).splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        for controller in _CGROUP_FILES.keys() & controllers.split(","):
            mount, limit, usage, prefix = _CGROUP_FILES[controller]
            group = Path(name.lstrip("/"))
            for folder in (_ROOT / mount / each for each in (group, *group.parents)):
                # Without a limit, the file is missing or says "max".
                with contextlib.suppress(OSError, ValueError):
                    yield int((folder / limit).read_text()) - int((folder / usage).read_text()) + _cache(folder, prefix)


def _cache(folder: Path, prefix: str) -> int:
    """Unlike the lines `file` and `cache`, these leave out shared memory, which cannot be dropped."""
    stat = folder / "memory.stat"  # Some sandboxes have none.
    counts = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", stat.read_text() if stat.exists() else "", re.MULTILINE)
    return sum(map(int, counts))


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
