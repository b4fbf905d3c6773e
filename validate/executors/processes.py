"""Forked processes, for subjects that hold the GIL.

A fork sees all that the test has set up or patched, where a fresh interpreter would silently run other code. It can
also hang or crash, if the subject relies on threads, but then the study just draws the replicates itself.
"""

import contextlib
import gc
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from esseen.executors.interface import Result, Unavailable
from esseen.executors.packing import users_modules
from esseen.lifetime import end_with_parent, family_of, send_to_all
from esseen.studies.calls import Caller

_PATIENCE_SECONDS, _PATIENCE_FACTOR = 5.0, 30


@dataclass
class Processes:
    width: int
    relays: ThreadPoolExecutor
    idle: "queue.SimpleQueue[tuple[Any, Connection]]"

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Callable[[float], Result]:
        future = self.relays.submit(self._relay, function, *arguments)

        def result(seconds: float) -> Result:
            try:
                return future.result(_PATIENCE_SECONDS + _PATIENCE_FACTOR * seconds)
            except TimeoutError:
                raise Unavailable("it hangs in a forked process") from None

        return result

    def _relay(self, function: Callable[..., Result], *arguments: Any) -> Result:
        process, connection = helper = self.idle.get()
        try:
            connection.send_bytes(pickle.dumps((function, arguments)))
            result: Result | Unavailable = connection.recv()
        except (EOFError, OSError):
            process.join()
            wrote = process.exitcode == -signal.SIGPIPE
            raise Unavailable(
                "it prints or writes files" if wrote else "a forked process crashed or was killed"
            ) from None
        finally:
            self.idle.put(helper)
        if isinstance(result, Unavailable):
            raise result
        return result


@contextlib.contextmanager
def start(caller: Caller, width: int, sealed: bool) -> Iterator[Processes]:
    forks, executor = (
        multiprocessing.get_context("fork"),
        Processes(width, ThreadPoolExecutor(width), queue.SimpleQueue()),
    )
    started: list[tuple[Any, Connection]] = []
    users_modules()  # Found once here, and not in every fork.
    with contextlib.ExitStack() as stack:
        stack.callback(_stop, started, executor.relays)
        try:
            for _ in range(width):
                ours, theirs = forks.Pipe()
                process = forks.Process(target=_serve, args=(caller, theirs, sealed), daemon=True)
                # Python warns of forks among threads, and each xdist worker has one.
                with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    process.start()
                started.append((process, ours))
                executor.idle.put((process, ours))
        except OSError as error:
            raise Unavailable(f"no process could be started ({error.strerror})") from None
        try:
            yield executor
        except BaseException:
            # Calls are under way, and may have started programs of their own.
            send_to_all([member for process, _ in started for member in family_of(process.pid)], signal.SIGKILL)
            raise


def _stop(started: list[tuple[Any, Connection]], relays: ThreadPoolExecutor) -> None:
    for process, _ in started:
        process.kill()
    relays.shutdown(cancel_futures=True)
    for process, connection in started:
        process.join()
        process.close()
        connection.close()


def _serve(caller: Caller, connection: Connection, sealed: bool) -> None:
    """Whatever goes wrong here ends the process without a word. It shows when the caller makes the same calls."""
    try:
        end_with_parent()
        # A collection would touch, and so copy, all that the fork has inherited.
        gc.freeze()
        if sealed:
            _seal(connection.fileno())
        while True:
            function, arguments = connection.recv()
            try:
                result = function(caller, *arguments)
            except Unavailable as obstacle:
                result = obstacle
            sys.stdout.flush()
            connection.send(result)
    finally:
        os._exit(1)


def _seal(connection: int) -> None:
    """End at the first write to a file, the terminal or an inherited connection, where two copies could collide."""
    import resource

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # By default this one would dump core.
    signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGPIPE))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    sys.dont_write_bytecode = True
    inherited = {int(name) for name in os.listdir("/proc/self/fd")} - {connection}
    reader, unread = os.pipe()
    os.close(reader)
    for descriptor in inherited - {unread}:
        os.dup2(unread, descriptor)
    sys.stdout = sys.stderr = os.fdopen(unread, "w")
