"""Records the files that a process has imported or read, so that a resumed run can tell whether they are the same."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from esseen.backends.reads import ABSENT, Reads, Stamp, stamp_of
from esseen.paths import is_installed, relative

_ABSENT = "absent"
_EDITED = "edited during the run"
_SCRATCH = "scratch"
# The system's live files, and what Python, Numba and testing tools keep for themselves.
_NO_INPUT = re.compile(
    r"^/(proc|sys)/|/(__pycache__|\.hypothesis)/|/\.(coverage|testmondata)[^/]*$|\.(pyc|nb[ic](\.sha256)?)$"
)


class Fingerprint(NamedTuple):
    """`name` starts from Python's prefix if the file is installed, and otherwise from the working folder.

    A file is `recent` if it was written during the run, before it was read.
    """

    installed: bool
    name: str
    state: str
    recent: bool = False


class InputFiles:
    """The files on which the replicates of a process may depend.

    Attributes:
        configuration: pytest's file, which is read before anything is noted.
        outputs: The files and folders that esseen and pytest write for themselves.
    """

    def __init__(self, reads: Reads, outputs: Iterable[Path]) -> None:
        self.configuration: Path | None = None
        self.outputs = list(outputs)
        self._reads = reads
        self._folder = os.getcwd()
        self._imported: set[str] = set()
        self._read: set[str] = set()
        self._scratch: set[str] = set()

    def new_fingerprints(self) -> list[Fingerprint]:
        """Of each file that has been imported or read since the last call."""
        return [*self._of_imports(), *self._of_reads()]

    def changed(self, saved: Sequence[Fingerprint]) -> list[str]:
        """The names of the files that differ now, the user's own first.

        The run's temporary files do not count: those that it kept rewriting, and those that it made and are gone.
        """
        scratch = {each.name for each in saved if each.state == _SCRATCH}
        names = []
        for each in sorted(set(saved)):
            state = _state(os.path.join(self._root(each.installed), each.name), each.installed)
            is_temporary = each.name in scratch or (each.recent and state == _ABSENT)
            if state != each.state and not is_temporary:
                names.append(each.name)
        return names

    def _of_imports(self) -> Iterator[Fingerprint]:
        # Through __dict__, since asking a lazy module for an attribute would load it.
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        paths = {os.path.abspath(path) for path in [*files, self.configuration] if isinstance(path, str | Path)}
        paths -= self._imported
        # A conftest.py that appears later changes the tests beside and below it.
        paths |= {str(up / "conftest.py") for path in paths if not is_installed(path) for up in Path(path).parents}
        new = paths - self._imported
        self._imported |= new
        for path in new:
            if not _is_pythons(path):
                # What is on the disk then may not be what was imported.
                is_edited = self._reads.is_recent(stamp_of(path) or ABSENT)
                yield self._fingerprint(path, _EDITED if is_edited else None)

    def _of_reads(self) -> Iterator[Fingerprint]:
        reads = self._reads
        for path in reads.scratch.copy() - self._scratch:
            self._scratch.add(path)
            yield self._fingerprint(path, _SCRATCH)
        for path, first in reads.stamps.copy().items():
            if path in self._read:
                continue
            now = stamp_of(path) or ABSENT
            is_recent = reads.is_recent(first or now)
            if now == ABSENT and (is_recent or first is None):
                # A subject may make a temporary file in each of a million calls.
                reads.stamps.pop(path, None)
                continue
            self._read.add(path)
            if self._is_input(path):
                yield self._fingerprint(path, None if first in (None, now) else _EDITED, is_recent)

    def _is_input(self, path: str) -> bool:
        file = Path(path)
        if _is_pythons(path) or _NO_INPUT.search(file.as_posix()):
            return False
        return not any(file.is_relative_to(output) for output in self.outputs)

    def _fingerprint(self, path: str, state: str | None, is_recent: bool = False) -> Fingerprint:
        """Without `state`, that of the file as it is now."""
        installed = is_installed(path)
        return Fingerprint(
            installed, relative(path, self._root(installed)), state or _state(path, installed), is_recent
        )

    def _root(self, installed: bool) -> str:
        return sys.prefix if installed else self._folder


def _is_pythons(path: str) -> bool:
    """Python's version stands for its own library."""
    return is_installed(path) and "-packages" not in path


def _state(path: str, installed: bool) -> str:
    """The content of the user's files, which survives a new checkout. Thousands of installed ones go by their dates."""
    stamp = stamp_of(path) or ABSENT
    if stamp == ABSENT:
        return _ABSENT
    if installed:
        return f"{stamp.size} {stamp.nanoseconds}"
    try:
        return _digest(path, stamp, os.stat(path).st_ctime_ns)
    except OSError:
        return _ABSENT


@functools.cache
def _digest(path: str, stamp: Stamp, changed: int) -> str:
    """The last two arguments only tell the cache when to read the file again."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
