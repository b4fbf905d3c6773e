"""Which code a process has run, so that a resumed run can tell whether it still is the same."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from esseen.paths import is_installed

_ABSENT, _EDITED = "absent", "edited during the run"


def files_of(modules: Iterable[object]) -> set[str]:
    """Through __dict__, since asking a lazy module for an attribute would load it."""
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return {os.path.abspath(path) for path in files if isinstance(path, str)}


def _state(path: str) -> str:
    """The content of the user's files, which survives a new checkout. Thousands of installed ones go by their dates."""
    try:
        if is_installed(path):
            status = os.stat(path)
            return f"{status.st_size} {status.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return _ABSENT


class Watch:
    def __init__(self) -> None:
        self.started = time.time()
        self._also: set[str] = set()
        self._known: set[str] = set()
        self._modules = 0

    def also(self, *paths: Path | None) -> None:
        self._also |= {str(path.absolute()) for path in paths if path}

    def news(self) -> dict[str, str]:
        """The state of each file that has been imported since the last call."""
        if len(sys.modules) == self._modules and self._also <= self._known:
            return {}
        self._modules = len(sys.modules)
        paths = files_of(list(sys.modules.values())) | self._also
        # A conftest.py that appears later changes the tests beside and below it.
        own = {parent for path in paths - self._known if not is_installed(path) for parent in Path(path).parents}
        paths = (paths | {str(folder / "conftest.py") for folder in own}) - self._known
        self._known |= paths
        return {path: _EDITED if self._edited(path) else _state(path) for path in paths}

    def _edited(self, path: str) -> bool:
        """Then what is on the disk may not be what was imported."""
        return os.path.exists(path) and self.started < os.path.getmtime(path) <= time.time()


def changed(states: Mapping[str, str]) -> list[str]:
    """The user's own files come first."""
    return sorted((path for path, state in states.items() if _state(path) != state), key=lambda p: (is_installed(p), p))
