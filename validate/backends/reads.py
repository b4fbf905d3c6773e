"""Notes the files that a process reads, through Python's audit events. The plugin loads this, so it stays light."""

import contextlib
import functools
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from os import stat
from stat import S_ISREG
from typing import Any, NamedTuple, TypeVar

Result = TypeVar("Result")

_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL


class Stamp(NamedTuple):
    size: int
    nanoseconds: int


ABSENT = Stamp(-1, 0)


def stamp_of(path: str) -> Stamp | None:
    """It is None for what has no lasting content, such as a folder or a pipe."""
    try:
        status = stat(path)
    except OSError:
        return ABSENT
    return Stamp(status.st_size, status.st_mtime_ns) if S_ISREG(status.st_mode) else None


class Reads:
    """The files that were read, or looked for in vain, since this was made.

    Attributes:
        stamps: How each was when it was first read, by its absolute path. None stands for an argument of a program,
            which the program may be about to write.
        scratch: Those that were written meanwhile, and read in more than one state.
    """

    def __init__(self) -> None:
        self.started = time.time_ns()
        self.stamps: dict[str, Stamp | None] = {}
        self.scratch: set[str] = set()

    def is_recent(self, stamp: Stamp) -> bool:
        """Whether the file was written since this was made."""
        return self.started < stamp.nanoseconds <= time.time_ns()

    def add(self, path: str, stamp: Stamp, may_be_output: bool) -> None:
        first = self.stamps.get(path)
        if may_be_output and path not in self.stamps:
            self.stamps[path] = None
        elif first is None:
            self.stamps[path] = stamp
        elif stamp != first and self.is_recent(first):
            self.scratch.add(path)

    def on_write(self, path: str) -> None:
        """A cache is looked for before it is made, and that look is no read."""
        if self.stamps.get(path) == ABSENT:
            self.stamps.pop(path, None)


_listeners: list[Reads] = []


@contextlib.contextmanager
def noting() -> Iterator[Reads]:
    """Note what any thread of this process reads inside the block."""
    _add_hook()
    reads = Reads()
    _listeners.append(reads)
    try:
        yield reads
    finally:
        _listeners.remove(reads)


def is_noting() -> bool:
    return bool(_listeners)


def with_paths_read(call: Callable[[], Result]) -> tuple[Result, list[str]]:
    """Make a call for another process, which can then `note` the files that it read."""
    with noting() as reads:
        result = call()
    return result, [path for path in list(reads.stamps) if path not in reads.scratch]


def note(paths: Iterable[Any], may_be_output: bool = False) -> None:
    for each in paths:
        path = os.path.abspath(os.fsdecode(each))
        stamp = stamp_of(path)
        if stamp:
            for reads in list(_listeners):
                reads.add(path, stamp, may_be_output)


def files_named_by(command: Iterable[Any], folder: Any = None) -> list[str]:
    """The executable, and each file that is an argument or a word in one, as in `--model=fit.json`."""
    arguments = [os.fsdecode(each) for each in command]
    names = {shutil.which(arguments[0]) or arguments[0], *arguments}
    for argument in arguments:
        names.add(argument.partition("=")[2])
        names.update(re.split(r"""[\s=,;<()'"]+""", argument))
    paths = [os.path.join(os.fsdecode(folder or ""), name) for name in names]
    return [path for path in paths if os.path.isfile(path)]


def _on_open(path: Any, mode: object, flags: int) -> None:
    if isinstance(path, int):
        return
    if flags & _WRITING:
        _on_write(path)
    else:
        note([path])


def _on_write(path: Any) -> None:
    for reads in list(_listeners):
        reads.on_write(os.path.abspath(os.fsdecode(path)))


def _on_program(executable: Any, arguments: Any, folder: Any, *_: object) -> None:
    command = [arguments] if isinstance(arguments, str | bytes) else arguments
    note(files_named_by(command, folder), may_be_output=True)


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.rename": lambda source, destination, *_: _on_write(destination),
    "subprocess.Popen": _on_program,
    "os.system": lambda command: _on_program(None, command, None),
    "sqlite3.connect": lambda path: note([path]),
    "ctypes.dlopen": lambda path: note([path]),
}


@functools.cache
def _add_hook() -> None:
    """Python cannot remove a hook, so one serves all listeners."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _HANDLERS and _listeners:
            # An error here would come out of the user's own call. A bad path is for that call to refuse.
            with contextlib.suppress(Exception):
                _HANDLERS[event](*arguments)

    sys.addaudithook(hook)
