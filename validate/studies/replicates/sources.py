"""Where a study's replicates come from: finished results, or a subject that is called as they are needed."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from esseen.backends.packing import ONE_AT_A_TIME
from esseen.errors import UsageError
from esseen.studies.replicates.calls import Caller, Part, Span
from esseen.studies.replicates.dispatch import Drawer
from esseen.studies.replicates.error_handling import ErrorHandling
from esseen.studies.replicates.journal import Journal
from esseen.studies.replicates.memory import require_room
from esseen.studies.replicates.replays import repeats, spot_check, usual_spans
from esseen.studies.replicates.store import Incidents, Rows, Store
from esseen.studies.replicates.streams import borrowed_globals
from esseen.studies.replicates.watchdog import Overdue
from esseen.studies.sample import Size
from esseen.studies.settings import RunSettings
from esseen.studies.values.fields import read_fields
from esseen.studies.values.flattening import Form

_DIFFERS_ELSEWHERE = (
    "it gave other values in another process. It may keep a generator or other state of its own, or need a patch or a "
    "file that is not there. All its replicates are drawn again"
)


class Source:
    """Replicates by size. By itself it holds finished results, and can draw no more."""

    finished = True
    stride = 1
    independent_by_design = False
    reuse = True
    """The checks share its replicates."""
    doubted = False
    """An earlier check used replicates from another process, which later proved to differ."""
    hung = False
    """A call of the subject was interrupted, long after the time limit."""

    def __init__(self, sizes: Sequence[Size]) -> None:
        self.sizes = sizes
        self.stores = {size: Store() for size in sizes}

    def stream_size(self, size: Size) -> Size:
        return size

    def streams(self) -> set[tuple[int, str]]:
        """The seed and the name of each family of random streams that the replicates come from."""
        return set()

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        """Draw until there are `count` replicates at this size, or the monotonic clock passes the deadline."""

    def require_room(self, size: Size, count: int) -> None:
        """Refuse a count that would not fit in memory."""

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        """A forecast from the pace so far."""
        return 0.0

    def seconds_a_replicate(self, size: Size) -> float:
        return 0.0

    def seconds_saved_by_reuse(self, sizes: Sequence[Size], count: float) -> float:
        """The time to draw again those of `count` replicates that an earlier check had drawn."""
        return 0.0

    def cores_unasked(self) -> int:
        """The cores that parallel=True would bring."""
        return 1

    def replay(self, size: Size, index: int) -> Any:
        raise UsageError("A study made from finished results has no subject to replay.")

    def in_use(self, sizes: Sequence[Size] = ()) -> contextlib.AbstractContextManager[None]:
        """Wraps one check, or other work that draws at these sizes, by default at all.

        Without `reuse`, it starts from no replicates, since the subject may have changed. A use within another one
        goes on with what that has drawn.
        """
        return contextlib.nullcontext()

    def replays(self, size: Size) -> bool:
        """Whether running some of the replicates again gives the values that they gave before."""
        return True

    def ignores_its_stream(self, size: Size) -> bool:
        return False

    def append(self, part: Part) -> None:
        for size, rows in part.items():
            self.stores[size].append(rows)


class SubjectSource(Source):
    finished = False

    def __init__(self, caller: Caller, run: RunSettings, parallel: bool | Executor | None, reuse: bool) -> None:
        super().__init__(caller.sizes)
        self.caller = caller
        self.stride = caller.stride
        self.independent_by_design = caller.is_kernel
        self.reuse = reuse or caller.is_kernel
        self._drawer = Drawer(caller, run, parallel)
        self._journal = Journal(caller, run.journal, run.recorder) if run.journal else None
        self._replays: dict[Size, bool] = {}
        self._in_use: set[Size] = set()
        self._dropped: dict[Size, int] = {}
        self._timed_calls, self._seconds = 0, 0.0
        self._has_from_elsewhere = self._used_from_elsewhere = False

    @property
    def seconds_a_call(self) -> float:
        """The mean so far, without the making of its data set."""
        return self._seconds / self._timed_calls if self._timed_calls else math.nan

    def stream_size(self, size: Size) -> Size:
        return self.caller.stream_size(size)

    def streams(self) -> set[tuple[int, str]]:
        return {(self.caller.seed, name) for name in self.caller.stream_names()}

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        if self.stores[size].count >= count:
            return
        streams = -(-count // self.stride)
        try:
            with self._calling():
                if self._journal:
                    self.append(self._journal.restore(size, self._drawn_with(size), streams * self.stride))
                while (done := self.stores[size].count // self.stride) < streams and time.monotonic() < deadline:
                    self.require_room(size, count)
                    self._advance(Span(size, done, streams - done), deadline)
        finally:
            if self._journal:
                self._journal.save(size, self._drawn_with(size))

    def _advance(self, missing: Span, deadline: float) -> None:
        size, store = missing.size, self.stores[missing.size]
        with contextlib.closing(
            self._drawer.chunks(missing, self._bytes_a_replicate(size) * self.stride, deadline)
        ) as chunks:
            for chunk, from_elsewhere in chunks:
                first = store.count // self.stride
                for part in chunk.parts:
                    self.append(part)
                calls = store.count // self.stride - first
                self._timed_calls += calls
                self._seconds += chunk.seconds_a_call * calls - chunk.seconds_preparing
                if from_elsewhere and not self._repeats(spot_check(store, size, self.stride, first)):
                    # Earlier chunks may have differed too, where the sample did not show it.
                    self.doubted |= self._used_from_elsewhere
                    self._drop(self.sizes)
                    if self._journal:
                        self._journal.discard()
                    return self._drawer.stay_here(_DIFFERS_ELSEWHERE)
                self._has_from_elsewhere |= from_elsewhere
                if self._journal and self._journal.is_due():
                    self._journal.save(size, self._drawn_with(size))

    def require_room(self, size: Size, count: int) -> None:
        if count > (drawn := self.stores[size].count):
            require_room(self.caller.name, count, drawn, self._bytes_a_replicate(size))

    def _drawn_with(self, size: Size) -> dict[Size, Store]:
        return {each: store for each, store in self.stores.items() if self.stream_size(each) == self.stream_size(size)}

    def _bytes_a_replicate(self, size: Size) -> int:
        return sum(store.bytes_a_replicate for store in self._drawn_with(size).values())

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        drawn = {self.stream_size(size): self.stores[size].count for size in sizes}
        return sum(self._drawer.forecast(size, max(count - done, 0) / self.stride) for size, done in drawn.items())

    def seconds_saved_by_reuse(self, sizes: Sequence[Size], count: float) -> float:
        dropped = {self.stream_size(size): self._dropped.get(size, 0) for size in sizes}
        return sum(self._drawer.forecast(size, min(count, drawn) / self.stride) for size, drawn in dropped.items())

    def seconds_a_replicate(self, size: Size) -> float:
        return self._drawer.forecast(self.stream_size(size), 1 / self.stride)

    def cores_unasked(self) -> int:
        return self._drawer.cores_unasked()

    def replay(self, size: Size, index: int) -> Any:
        return self.caller.replay(size, index)

    @contextlib.contextmanager
    def in_use(self, sizes: Sequence[Size] = ()) -> Iterator[None]:
        streams = {self.stream_size(size) for size in sizes or self.sizes}
        starting = [size for size in self.sizes if self.stream_size(size) in streams and size not in self._in_use]
        is_outermost = not self._in_use
        if is_outermost:
            self.caller.conditions = ErrorHandling.current()
            self.hung = False
            self._replays.clear()
            self._used_from_elsewhere = self._has_from_elsewhere
        if starting and not self.reuse:
            self._dropped |= {size: self.stores[size].count for size in starting}
            self._drop(starting)
            if self._journal:
                self._journal.start_afresh(starting)
        self._in_use.update(starting)
        try:
            with self.caller.in_use():
                yield
        finally:
            if is_outermost:
                self._in_use.clear()

    def _drop(self, sizes: Sequence[Size]) -> None:
        self.stores |= {size: Store() for size in sizes}
        self._replays.clear()
        self.caller.forget(sizes)

    def replays(self, size: Size) -> bool:
        key, store = self.stream_size(size), self.stores[size]
        if store.count and key not in self._replays:
            self._replays[key] = self._repeats(usual_spans(store, size, self.stride))
        return self._replays.get(key, True)

    def _repeats(self, spans: Sequence[Span]) -> bool:
        if not spans or self.hung:
            return True
        with self._calling(), ONE_AT_A_TIME:
            return repeats(self.caller, self.stores, spans)
        return True

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with borrowed_globals():
                yield
        except Overdue:
            self.hung = True

    def matches(self, size: Size, index: int, outcome: Any) -> bool:
        """Whether an outcome is the stored replicate."""
        form = Form(takes_extras=self.caller.takes_extras)
        fields = {key: array[np.newaxis] for key, array in read_fields(outcome, form).items()}
        return self.stores[size].holds(index, Rows(1, fields, Incidents(), form))

    def ignores_its_stream(self, size: Size) -> bool:
        return self.caller.ignores_its_stream(size)
