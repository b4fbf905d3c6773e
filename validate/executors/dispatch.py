"""Decides where the next replicates are drawn, and in what chunks. No result depends on either."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

from esseen import context
from esseen.executors import cores, threads
from esseen.executors.interface import Executor, NotNow, Unavailable
from esseen.executors.vetting import Vetting
from esseen.studies.calls import Caller, Chunk, Part, Span
from esseen.studies.memory import free_memory
from esseen.studies.sample import Size
from esseen.studies.store import Store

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
        self._vetting = Vetting(caller, trusting=bool(parallel))
        self._obstacle = ""
        self._announced: set[str] = set()

    def forecast(self, stream_size: Size, calls: float) -> float:
        return self._seconds_a_call.get(stream_size, 0.0) * calls / self._width

    def advance(
        self, missing: Span, store: Store, bytes_a_replicate: int, deadline: float
    ) -> Generator[Part, None, None]:
        """Some of the missing replicates, in order and from the first."""
        key = self.caller.stream_size(missing.size)
        pace, call_bytes = self._seconds_a_call.get(key, math.inf), bytes_a_replicate * self.caller.stride
        with contextlib.closing(self._chunks(missing, store, pace, call_bytes, deadline)) as chunks:
            for chunk in chunks:
                # A first call may import or compile, so it sets no pace.
                if key in self._called:
                    self._seconds_a_call[key] = chunk.seconds_a_call
                self._called.add(key)
                yield from chunk.parts

    def _chunks(
        self, missing: Span, store: Store, pace: float, call_bytes: int, deadline: float
    ) -> Generator[Chunk, None, None]:
        most = min(_LARGEST_CHUNK / self.caller.stride, _CHUNK_BYTES / call_bytes)
        threaded = not context.current().scheduler and getattr(self.caller.subject, "esseen_thread_safe", 0) is True
        try:
            with contextlib.ExitStack() as stack:
                if self._pays(missing, store, pace, call_bytes, threaded) and (
                    executor := self._start(stack, missing, pace, threaded)
                ):
                    self._width = executor.width
                    if threaded:
                        yield from _in_order(executor, Caller.draw, missing, most, pace, 0.0, deadline)
                        return
                    errand = self._vetting.admit(executor, missing.size, store, pace)
                    overhead = self._vetting.seconds_to_watch
                    for chunk in _in_order(executor, errand.draw, missing, most, pace, overhead, deadline):
                        self._vetting.accept(missing.size, store.count, chunk)
                        yield chunk
                    return
        except Unavailable as obstacle:
            self._obstacle = "" if isinstance(obstacle, NotNow) else str(obstacle)
            # Whoever asked for a cluster wants to know, however short the wait.
            worth_saying = pace * missing.streams > _WORTH_A_NOTICE_SECONDS or context.current().scheduler
            if worth_saying and str(obstacle) not in self._announced:
                self._announced.add(str(obstacle))
                context.notify(f"{self.caller.name} is drawn in one process, because {obstacle}.")
        self._width, first = 1, store.count // self.caller.stride
        streams = min(most, _CHUNK_SECONDS / pace, 8 * first, missing.first + missing.streams - first)
        yield self._vetting.draw_here(Span(missing.size, first, max(1, math.ceil(streams))))

    def _pays(self, missing: Span, store: Store, pace: float, call_bytes: int, threaded: bool) -> bool:
        if self.parallel is False or pace == math.inf or context.is_inside_subject():
            return False
        if _worth_starting(missing, pace, threaded) < 2:
            return False
        if self._obstacle:
            raise Unavailable(self._obstacle)
        if threaded:
            return pace > _SHORTEST_THREADED_CALL
        return call_bytes / pace < _MOST_BYTES_A_SECOND and self._vetting.is_affordable(store, missing.streams, pace)

    def _start(self, stack: contextlib.ExitStack, missing: Span, pace: float, threaded: bool) -> Executor | None:
        if scheduler := context.current().scheduler:
            from esseen.executors import cluster

            self._vetting.require_portable()
            return stack.enter_context(cluster.start(self.caller, scheduler))
        if not (threaded or sys.platform == "linux"):
            return None
        width = stack.enter_context(cores.borrowed(_worth_starting(missing, pace, threaded)))
        if width < 2 or (width := min(width, _copies_that_fit())) < 2:
            return None
        stack.enter_context(cores.one_blas_thread())
        if threaded:
            return stack.enter_context(threads.start(self.caller, width))
        from esseen.executors import processes

        self._vetting.require_portable()
        return stack.enter_context(processes.start(self.caller, width, sealed=not self.parallel))


def _worth_starting(missing: Span, pace: float, threaded: bool) -> int:
    each = _SECONDS_FOR_A_THREAD if threaded else _SECONDS_FOR_A_PROCESS
    return min(missing.streams, int(pace * missing.streams / each))


def _in_order(
    executor: Executor,
    draw: Callable[[Caller, Span], Chunk],
    missing: Span,
    most: float,
    pace: float,
    overhead: float,
    deadline: float,
) -> Iterator[Chunk]:
    """Chunks are long beside the overhead of each, and shrink toward the end so that all cores finish together."""
    a_round = executor.width * max(_ROUND_SECONDS / pace, _LEAST_CALLS_IN_A_ROUND)
    first, end = missing.first, missing.first + int(min(missing.streams, a_round))
    most = min(most, max(_CHUNK_SECONDS, 20 * overhead) / pace)
    queued: deque[tuple[Callable[[float], Chunk], int]] = deque()
    while (queued or first < end) and time.monotonic() < deadline:
        while first < end and len(queued) < _QUEUED_FOR_EACH * executor.width:
            share = max((end - first) / (2 * executor.width), max(_LEAST_CHUNK_SECONDS, 5 * overhead) / pace)
            streams = max(1, int(min(most, share, end - first)))
            queued.append((executor.submit(draw, Span(missing.size, first, streams)), streams))
            first += streams
        result, streams = queued.popleft()
        yield result(pace * streams + overhead)


def _copies_that_fit() -> int:
    """A copy of the subject may need as much memory as this process ever has."""
    if sys.platform != "linux":
        return sys.maxsize
    import resource

    return free_memory() // (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
