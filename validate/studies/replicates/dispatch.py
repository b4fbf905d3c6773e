"""Decides where the next replicates are drawn, and in what chunks. No result depends on either."""

import contextlib
import math
import os
from collections.abc import Generator, Iterator
from concurrent.futures import Executor

from esseen.backends import cores, pools
from esseen.backends.packing import Packed
from esseen.studies.replicates.calls import Caller, Chunk, Span, watching_threads
from esseen.studies.replicates.memory import copies_that_fit
from esseen.studies.sample import Size
from esseen.studies.settings import RunSettings

_CHUNK_SECONDS = 0.2
_LARGEST_CHUNK = 2**14
_CHUNK_BYTES = 2**25
# The least work that repays threads, and other processes.
_SECONDS_FOR_THREADS = 0.01
_SECONDS_FOR_PROCESSES = 0.1
# Shorter calls spend their time holding the GIL.
_SHORTEST_THREADED_CALL = 3e-4
# One call of each chunk from another process is repeated here, which should be a small share.
_CALLS_FOR_ONE_REPEATED = 16


class Drawer:
    """`parallel` is the study's own wish, which comes before that of the run."""

    def __init__(self, caller: Caller, run: RunSettings, parallel: bool | Executor | None) -> None:
        self.caller = caller
        self.run = run
        self._wish = parallel
        self._parallel = run.parallel if parallel is None else parallel
        self._seconds_a_call: dict[Size, float] = {}
        self._called: set[Size] = set()
        self._width = 1

    def seconds_a_call(self, size: Size) -> float:
        """A forecast from the latest chunk, on the cores that drew it."""
        return self._seconds_a_call.get(self.caller.stream_size(size), 0.0) / self._width

    @property
    def could_be_parallel(self) -> bool:
        """Whether parallel=True would bring more cores, and nothing has been asked for."""
        return self._wish is None and not (self._parallel or self.run.scheduler or self.caller.is_kernel)

    def stay_here(self, why: str) -> None:
        self._wish = self._parallel = False
        self.run.recorder.notify(f"{self.caller.name} is drawn in one process, because {why}.")

    def chunks(self, missing: Span, call_bytes: int, deadline: float) -> Generator[tuple[Chunk, bool], None, None]:
        """Some of the missing replicates, in order and from the first, each with whether it came from elsewhere."""
        key = self.caller.stream_size(missing.size)
        pace = self._seconds_a_call.get(key, math.inf)
        most = min(_LARGEST_CHUNK / self.caller.stride, _CHUNK_BYTES / call_bytes, _CHUNK_SECONDS / pace)
        # Under xdist every core has its worker.
        crowded = self.run.neighbours > 1 and not any(name in os.environ for name in cores.BLAS_VARIABLES)
        with contextlib.ExitStack() as stack:
            stack.enter_context(cores.one_blas_thread(crowded))
            try:
                chunks, elsewhere = self._start(stack, missing, pace, most, deadline)
                for chunk in chunks:
                    # A first call may import or compile, so it sets no pace.
                    if key in self._called:
                        self._seconds_a_call[key] = chunk.seconds_a_call
                    self._called.add(key)
                    yield chunk, elsewhere
            except pools.Unavailable as obstacle:
                self.stay_here(str(obstacle))

    def _start(
        self, stack: contextlib.ExitStack, missing: Span, pace: float, most: float, deadline: float
    ) -> tuple[Iterator[Chunk], bool]:
        seconds = pace * missing.streams if math.isfinite(pace) and self._wish is not False else 0.0
        if self.caller.is_kernel and not (self.run.scheduler or isinstance(self._parallel, Executor)):
            if (
                seconds > _SECONDS_FOR_THREADS
                and pace > _SHORTEST_THREADED_CALL
                and (width := _local_width(self.run, self._wish)) > 1
            ):
                stack.enter_context(watching_threads(self.caller.error_handling))
                pool = stack.enter_context(pools.threads(width))
                self._width = width
                chunks = pool.map(self.caller.draw, _split(missing, width, 1, most), deadline)
                return stack.enter_context(contextlib.closing(chunks)), False
        elif (
            seconds > _SECONDS_FOR_PROCESSES
            and missing.streams > 2
            and (other := other_processes(self.run, self._wish))
        ):
            self._width = other.width
            fewest = max(_CALLS_FOR_ONE_REPEATED, 2 * other.width)
            fewest = min(fewest, max(math.ceil(missing.streams / other.width), 2))
            spans = _split(missing, other.width, fewest, most)
            chunks = other.map(Packed(self.caller.portable().draw), spans, deadline)
            return stack.enter_context(contextlib.closing(chunks)), True
        self._width = 1
        streams = max(1, math.ceil(min(most, 8 * missing.first, missing.streams)))
        return map(self.caller.draw, [missing._replace(streams=streams)]), False


def other_processes(run: RunSettings, wish: bool | Executor | None) -> pools.Pool | None:
    """The processes that a study with this `parallel=` may use, if there are any."""
    parallel = run.parallel if wish is None else wish
    if isinstance(parallel, Executor):
        return pools.Pool(parallel, getattr(parallel, "_max_workers", 0) or run.cores or cores.usable())
    if run.scheduler and wish is not False:
        from esseen.backends import cluster

        return cluster.pool(run.scheduler)
    width = _local_width(run, wish) if parallel else 1
    return pools.processes(width) if width > 1 else None


def _local_width(run: RunSettings, wish: bool | Executor | None) -> int:
    """All cores for a study that asks for them, and otherwise this process's share."""
    return min((run.cores or cores.usable()) // (1 if wish else run.neighbours), copies_that_fit())


def _split(missing: Span, width: int, fewest: int, most: float) -> Iterator[Span]:
    """Chunks shrink toward the end, so that all workers finish together."""
    first = missing.first
    end = missing.first + missing.streams
    while first < end:
        streams = min(max(int(min(most, (end - first) / (2 * width))), fewest), end - first)
        yield Span(missing.size, first, streams)
        first += streams
