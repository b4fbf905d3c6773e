"""Records which code a process has run, so that a resumed run can tell whether it still is the same."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from esseen.paths import is_installed, relative


class Fingerprint(NamedTuple):
    """`name` starts from Python's prefix if the file is installed, and otherwise from the working folder."""

    installed: bool
    name: str
    state: str


class ImportedFiles:
    def __init__(self) -> None:
        self.configuration: Path | None = None
        """pytest's file, which counts though it is not imported."""
        self._started, self._folder = time.time(), os.getcwd()
        self._known: set[str] = set()

    def new_fingerprints(self) -> list[Fingerprint]:
        """Of each file that has been imported since the last call."""
        # Through __dict__, since asking a lazy module for an attribute would load it.
        files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        paths = {
            os.path.abspath(path) for path in [*files, self.configuration] if isinstance(path, str | Path)
        } - self._known
        # A conftest.py that appears later changes the tests beside and below it.
        paths |= {str(up / "conftest.py") for path in paths if not is_installed(path) for up in Path(path).parents}
        new, self._known = paths - self._known, self._known | paths
        # Python's version stands for its own library.
        return [self._fingerprint(path) for path in new if "-packages" in path or not is_installed(path)]

    def changed(self, saved: Iterable[Fingerprint]) -> list[str]:
        """The names of the files that differ now, the user's own first."""
        return [
            name
            for installed, name, state in sorted(saved)
            if _state(os.path.join(self._root(installed), name), installed) != state
        ]

    def _fingerprint(self, path: str) -> Fingerprint:
        installed = is_installed(path)
        # What is on the disk then may not be what was imported.
        edited = os.path.exists(path) and self._started < os.path.getmtime(path) <= time.time()
        state = "edited during the run" if edited else _state(path, installed)
        return Fingerprint(installed, relative(path, self._root(installed)), state)

    def _root(self, installed: bool) -> str:
        return sys.prefix if installed else self._folder


def _state(path: str, installed: bool) -> str:
    """The content of the user's files, which survives a new checkout. Thousands of installed ones go by their dates."""
    try:
        if installed:
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return "absent"
