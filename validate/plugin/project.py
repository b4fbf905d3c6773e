"""The project that a test file belongs to, and the names that tell its files apart.

The names of its files are read from the disk, so that no study's name depends on which tests a run selects.

The project is the git repository. Without one it is the nearest folder with a pyproject.toml, pytest.ini, setup.cfg,
setup.py or tox.ini, and failing that the baseline's folder or the working folder.
"""

import fnmatch
import functools
import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from esseen.paths import is_installed

_MARKS = ((".git",), ("pyproject.toml", "pytest.ini", "setup.cfg", "setup.py", "tox.ini"))
_PASSED_OVER = (".*", "*.egg", "__pycache__", "build", "dist", "node_modules", "site-packages", "venv")
_OF_OTHER_PROJECTS = (".git", "pyvenv.cfg", "conda-meta")
BUILT_IN = PurePosixPath("/esseen.suites")


class Project:
    """Finds nothing out until it is asked, since most pytest runs make no study."""

    def __init__(self, unmarked_roots: Iterable[Path]) -> None:
        """The first of `unmarked_roots` that holds a file is its root, if nothing else marks one."""
        self._unmarked_roots = list(unmarked_roots)
        self.root = functools.cache(self._root)
        self.files = functools.cache(_python_files)
        self.text = functools.cache(_text)

    @functools.cached_property
    def suites(self) -> Path:
        spec = importlib.util.find_spec("esseen.suites")
        return Path(spec.origin if spec and spec.origin else os.devnull).resolve().parent

    def is_built_in(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.suites)

    def _root(self, path: Path) -> Path:
        """The git repository, or else the nearest folder with a project's configuration."""
        folders = [folder for folder in (path, *path.parents) if folder != Path.home()]
        marked = (folder for marks in _MARKS for folder in folders if any(os.path.exists(folder / m) for m in marks))
        unmarked = (root for root in self._unmarked_roots if root in folders and root != root.parent)
        return next(marked, None) or next(unmarked, path if path.is_dir() else path.parent)

    def portable(self, path: Path) -> PurePosixPath:
        """A name for a file or folder that is the same on every machine."""
        if self.is_built_in(path):
            return BUILT_IN / path.resolve().relative_to(self.suites).as_posix()
        return PurePosixPath(path.relative_to(self.root(path)).as_posix())

    def locate(self, portable: str, near: Path) -> Path:
        """The file of that name in the project of `near`."""
        name = PurePosixPath(portable)
        return self.suites / name.relative_to(BUILT_IN) if name.is_relative_to(BUILT_IN) else self.root(near) / name

    def prefix(self, path: Path) -> str:
        """The file's folder and a slash, if the project has another file of the same name."""
        if not path.is_absolute() or is_installed(str(path)) or self.is_built_in(path):
            return ""
        folder = self.portable(path).parent
        has_namesake = any(other != path for other in self.files(self.root(path)).get(path.name, []))
        return f"{folder}/" if folder.name and has_namesake else ""


def _python_files(root: Path) -> dict[str, list[Path]]:
    """The Python files of the project at this root, by their names."""
    found: dict[str, list[Path]] = {}
    for folder, below, names in os.walk(root):
        if Path(folder) != root and any(mark in below or mark in names for mark in _OF_OTHER_PROJECTS):
            below.clear()
            continue
        below[:] = [name for name in below if not any(fnmatch.fnmatch(name, each) for each in _PASSED_OVER)]
        for name in fnmatch.filter(names, "*.py"):
            found.setdefault(name, []).append(Path(folder, name))
    return found


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""
