"""Decides where the next replicates are drawn, and in what chunks. No result depends on either."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence

from esseen import context
from esseen.executors import cores, threads
from esseen.executors.interface import Deserted, Executor, Unavailable
from esseen.studies import witnesses
from esseen.studies.calls import Caller, Chunk, Part, Span
from esseen.studies.memory import free_memory
from esseen.studies.sample import Size
from esseen.studies.store import Rows, Store
from esseen.studies.streams import borrowed_globals

_CHUNK_SECONDS, _LEAST_CHUNK_SECONDS = 0.2, 0.005
_LARGEST_CHUNK, _CHUNK_BYTES = 2**14, 2**25
# The least work that repays the start of one more thread, or of one more process.
_SECONDS_FOR_A_THREAD, _SECONDS_FOR_A_PROCESS = 0.005, 0.1
# Shorter calls spend their time holding the GIL, and more data spend it in the pipe.
_SHORTEST_THREADED_CALL, _MOST_BYTES_A_SECOND = 3e-4, 5e7
# After this long the cores are counted again.
_ROUND_SECONDS, _LEAST_CALLS_IN_A_ROUND = 20.0, 16
_QUEUED_FOR_EACH = 4
_WORTH_A_NOTICE_SECONDS = 10.0


class Dispatcher:
    def __init__(self, caller: Caller, parallel: bool | None) -> None:
        self.caller, self.parallel = caller, parallel
        self._seconds_a_call: dict[Size, float] = {}
        self._called: set[Size] = set()
        self._width = 1
        self._auditioned = False
        self._obstacle = ""
        self._announced: set[str] = set()

    def forecast(self, stream_size: Size, calls: float) -> float:
        return self._seconds_a_call.get(stream_size, 0.0) * calls / self._width

    def advance(
        self, missing: Span, store: Store, bytes_a_replicate: int, deadline: float
    ) -> Generator[Part, None, None]:
        """Some of the missing replicates, in order and from the first. It may be none, when an executor gives up."""
        key = self.caller.stream_size(missing.size)
        pace, call_bytes = self._seconds_a_call.get(key, math.inf), bytes_a_replicate * self.caller.stride
        most = min(_CHUNK_SECONDS / pace, _LARGEST_CHUNK / self.caller.stride, _CHUNK_BYTES / call_bytes)
        try:
            with contextlib.ExitStack() as stack:
                executor = self._executor(stack, missing, store, pace, call_bytes)
                self._width = executor.width if executor else 1
                if executor:
                    chunks = _in_order(executor, missing, most, pace, deadline)
                else:
                    chunks = iter([self._draw_here(missing, min(most, 8 * missing.first))])
                for chunk in chunks:
                    # A first call may import or compile, so it sets no pace.
                    if key in self._called:
                        self._seconds_a_call[key] = chunk.seconds_a_call
                    self._called.add(key)
                    yield from chunk.parts
        except Unavailable as obstacle:
            self._obstacle = "" if isinstance(obstacle, Deserted) else str(obstacle)
            self._announce(str(obstacle), pace * missing.streams)

    def _draw_here(self, missing: Span, most: float) -> Chunk:
        findings = context.current().findings
        before = len(findings)
        chunk = self.caller.draw(missing._replace(streams=max(1, math.ceil(min(most, missing.streams)))))
        if len(findings) > before:
            self._obstacle = "it records findings"
        return chunk

    def _executor(
        self, stack: contextlib.ExitStack, missing: Span, store: Store, pace: float, call_bytes: int
    ) -> Executor | None:
        seconds, scheduler = pace * missing.streams, context.current().scheduler
        if self.parallel is False or pace == math.inf or context.is_inside_subject():
            return None
        if self._obstacle:
            self._announce(self._obstacle, seconds)
            return None
        threaded = not scheduler and getattr(self.caller.subject, "esseen_thread_safe", False) is True
        wanted = min(missing.streams, int(seconds / (_SECONDS_FOR_A_THREAD if threaded else _SECONDS_FOR_A_PROCESS)))
        gains = pace > _SHORTEST_THREADED_CALL if threaded else call_bytes / pace < _MOST_BYTES_A_SECOND
        if wanted < 2 or not gains:
            return None

        if scheduler:
            from esseen.executors import cluster

            if not (width := cluster.width(scheduler)):
                self._announce(str(Deserted()), seconds)
                return None
        else:
            width = min(stack.enter_context(cores.borrowed(wanted)), _copies_that_fit())
            if width < 2 or not (threaded or sys.platform == "linux"):
                return None
        streams = [] if threaded or self._auditioned else witnesses.choose(store, self.caller.stride)
        if 3 * len(streams) > missing.streams:
            return None

        executor: Executor
        if scheduler:
            executor = stack.enter_context(cluster.start(self.caller, scheduler, width))
        else:
            from esseen.executors import processes

            stack.enter_context(cores.one_blas_thread())
            if threaded:
                executor = stack.enter_context(threads.start(self.caller, width))
            else:
                executor = stack.enter_context(processes.start(self.caller, width, sealed=not self.parallel))
        if streams:
            self._audition(executor, missing.size, store, streams, pace)
        return executor

    def _audition(self, executor: Executor, size: Size, store: Store, streams: Sequence[int], pace: float) -> None:
        """Another machine may round differently. A fork that does so has lost its BLAS threads, and gains nothing."""
        constant = all((array == array[0]).all() for array in store.fields(store.count).values())
        testimony = executor.submit(_testify, size, streams, constant, not self.parallel)(pace * len(streams))
        if isinstance(testimony, str):
            raise Unavailable(testimony)
        if not witnesses.confirm(store, streams, testimony, exactly=not context.current().scheduler):
            raise Unavailable("it gives other values in another process")
        self._auditioned = True

    def _announce(self, obstacle: str, seconds: float) -> None:
        """Whoever asked for a cluster wants to know, however short the wait."""
        if obstacle not in self._announced and (seconds > _WORTH_A_NOTICE_SECONDS or context.current().scheduler):
            self._announced.add(obstacle)
            context.notify(f"{self.caller.name} is drawn in one process, because {obstacle}.")


def _testify(caller: Caller, size: Size, streams: Sequence[int], constant: bool, wary: bool) -> list[Rows] | str:
    """The witnesses drawn again, or what speaks against drawing here. Equal values match whatever their source."""
    from esseen.executors.packing import state_of

    before = wary and state_of(caller.subject)
    with borrowed_globals():
        testimony = witnesses.testify(caller, size, streams)
    if wary and state_of(caller.subject) != before:
        return "it changes its own data from call to call"
    return "it does not draw from rng" if constant and caller.ignores_its_stream(size) else testimony


def _in_order(executor: Executor, missing: Span, most: float, pace: float, deadline: float) -> Iterator[Chunk]:
    """Chunks shrink toward the end, so that all cores finish together."""
    a_round = executor.width * max(_ROUND_SECONDS / pace, _LEAST_CALLS_IN_A_ROUND)
    first, end = missing.first, missing.first + int(min(missing.streams, a_round))
    queued: deque[tuple[Callable[[float], Chunk], int]] = deque()
    while (queued or first < end) and time.monotonic() < deadline:
        while first < end and len(queued) < _QUEUED_FOR_EACH * executor.width:
            share = max((end - first) / (2 * executor.width), _LEAST_CHUNK_SECONDS / pace)
            streams = max(1, int(min(most, share, end - first)))
            queued.append((executor.submit(Caller.draw, Span(missing.size, first, streams)), streams))
            first += streams
        result, streams = queued.popleft()
        yield result(pace * streams)


def _copies_that_fit() -> int:
    """A copy of the subject may need as much memory as this process ever has."""
    if sys.platform != "linux":
        return sys.maxsize
    import resource

    return free_memory() // (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
