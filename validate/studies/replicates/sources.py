"""The source of a study that calls its subject as replicates are needed."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from esseen.backends.packing import ONE_AT_A_TIME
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
from esseen.studies.source import Pace, Setup
from esseen.studies.values.fields import read_fields
from esseen.studies.values.flattening import Form
from esseen.studies.values.runs import Run

_DIFFERS_ELSEWHERE = (
    "it gave other values in another process. It may keep a generator or other state of its own, or need a patch or a "
    "file that is not there. All its replicates are drawn again"
)
_NO_REPLAY = (
    "The subject draws from something other than rng, np.random and random, or keeps state between calls, so no seed "
    "repeats its results. Pass rng on to whatever draws the numbers."
)


class Keeper(Protocol):
    """Saves a study's replicates on disk, and gives them back: the journal of a test, or the store of an experiment."""

    gives_back: bool
    """What one check has drawn, it gives to the next."""
    seconds_a_call: float
    """Of the replicates that it has given back, if it knows."""

    def in_use(self) -> contextlib.AbstractContextManager[None]: ...

    def start_afresh(self, sizes: Sequence[Size]) -> None: ...

    def is_due(self) -> bool: ...

    def save(self, size: Size, stores: Mapping[Size, Store], seconds_a_call: float) -> None: ...

    def restore(self, size: Size, stores: Mapping[Size, Store], count: int) -> Part:
        """Saved replicates that follow those in the stores, if the subject still repeats them."""

    def discard(self, was_used: bool) -> None:
        """Another process gave other values. `was_used` tells whether earlier ones from there were taken."""


class SubjectSource:
    """A `Source` that keeps what the caller gives. The drawer decides where calls run, and the keeper saves them."""

    def __init__(self, caller: Caller, setup: Setup, keeper: Keeper | None = None) -> None:
        self.stores: Mapping[Size, Store] = {size: Store() for size in caller.sizes}
        self.streams = frozenset((caller.seed, name) for name in caller.stream_names())
        self.hung = False
        self._caller = caller
        self._reuse = setup.reuse or caller.is_kernel
        self._drawer = Drawer(caller, setup.run, setup.parallel)
        run = setup.run
        self._keeper = keeper or (Journal(caller, setup.name, run.journal, run.recorder) if run.journal else None)
        self._replays: dict[Size, bool] = {}
        self._in_use: set[Size] = set()
        self._dropped: dict[Size, int] = {}
        self._timed_calls = 0
        self._seconds = 0.0
        # Replicates from another process: whether there are some, an earlier check used them, and they then differed.
        self._has_from_elsewhere = False
        self._used_from_elsewhere = False
        self._misled_a_check = False

    @contextlib.contextmanager
    def in_use(self, sizes: Sequence[Size]) -> Iterator[None]:
        caller = self._caller
        streams = {caller.stream_size(size) for size in sizes}
        starting = [size for size in caller.sizes if caller.stream_size(size) in streams and size not in self._in_use]
        is_outermost = not self._in_use
        if is_outermost:
            caller.error_handling = ErrorHandling.current()
            self.hung = False
            self._replays.clear()
            self._used_from_elsewhere = self._has_from_elsewhere
        if starting and not self._reuse:
            self._dropped |= {size: self.stores[size].count for size in starting}
            self._drop(starting)
            if self._keeper:
                self._keeper.start_afresh(starting)
        self._in_use.update(starting)
        try:
            with caller.in_use(), self._keeper.in_use() if self._keeper else contextlib.nullcontext():
                yield
        finally:
            if is_outermost:
                self._in_use.clear()

    def reach(self, size: Size, count: int, deadline: float) -> bool:
        if self.stores[size].count >= count:
            return True
        stride = self._caller.stride
        streams = math.ceil(count / stride)
        try:
            with self._calling():
                if self._keeper:
                    self._append(self._keeper.restore(size, self._drawn_with(size), streams * stride))
                while self.stores[size].count < count and time.monotonic() < deadline:
                    drawn = self.stores[size].count
                    require_room(self._caller.name, count, drawn, self._bytes_a_replicate(size))
                    self._take_chunks(Span(size, drawn // stride, streams - drawn // stride), deadline)
        finally:
            if self._keeper:
                self._keeper.save(size, self._drawn_with(size), self._seconds_a_call)
        return self.stores[size].count >= count

    def pace(self, size: Size) -> Pace:
        is_kept = bool(self._keeper and self._keeper.gives_back)
        return Pace(
            drawn=self.stores[size].count,
            bytes_a_replicate=self.stores[size].bytes_a_replicate,
            bytes_a_data_set=self._caller.bytes_a_data_set,
            dropped=0 if is_kept else self._dropped.get(size, 0),
            seconds=self._drawer.seconds_a_call(size) / self._caller.stride,
            seconds_a_call=self._seconds_a_call,
            could_be_parallel=self._drawer.could_be_parallel,
            is_shared=self._reuse or is_kept,
        )

    def replay(self, size: Size, index: int) -> Any:
        returned = self._caller.replay(size, index)
        if index < self.stores[size].count:
            form = Form(takes_extras=self._caller.takes_extras)
            fields = {key: array[np.newaxis] for key, array in read_fields(returned, form).items()}
            if not self.stores[size].holds(index, Rows(1, fields, Incidents(), form)):
                warnings.warn(f"Replicate {index} gave another value this time. {_NO_REPLAY}", stacklevel=3)
        return returned.returned if isinstance(returned, Run) else returned

    def cautions(self, size: Size) -> list[str]:
        name = self._caller.name
        key = self._caller.stream_size(size)
        if self.stores[size].count and key not in self._replays:
            self._replays[key] = self._repeats(usual_spans(self.stores[size], size, self._caller.stride))
        found = []
        if not self._replays.get(key, True):
            found.append(f"{name} gave another value when a replicate was run again. {_NO_REPLAY}")
        if self._misled_a_check:
            found.append(f"{name} differs in other processes, which its earlier claims used. Give it parallel=False.")
        return found

    def ignores_its_stream(self, size: Size) -> bool:
        return self._caller.ignores_its_stream(size)

    @property
    def _seconds_a_call(self) -> float:
        if self._timed_calls:
            return self._seconds / self._timed_calls
        return self._keeper.seconds_a_call if self._keeper else math.nan

    def _take_chunks(self, missing: Span, deadline: float) -> None:
        """Store as many of the missing replicates as the drawer gives at one go."""
        size = missing.size
        store = self.stores[size]
        stride = self._caller.stride
        chunks = self._drawer.chunks(missing, self._bytes_a_replicate(size) * stride, deadline)
        with contextlib.closing(chunks):
            for chunk, from_elsewhere in chunks:
                first = store.count // stride
                for part in chunk.parts:
                    self._append(part)
                calls = store.count // stride - first
                self._timed_calls += calls
                self._seconds += chunk.seconds_a_call * calls - chunk.seconds_preparing
                if from_elsewhere and not self._repeats(spot_check(store, size, stride, first)):
                    self._start_again_here()
                    return
                self._has_from_elsewhere |= from_elsewhere
                if self._keeper and self._keeper.is_due():
                    self._keeper.save(size, self._drawn_with(size), self._seconds_a_call)

    def _start_again_here(self) -> None:
        """Drop all replicates, since earlier chunks may have differed too where the spot check did not show it."""
        self._misled_a_check |= self._used_from_elsewhere
        self._drop(self._caller.sizes)
        if self._keeper:
            self._keeper.discard(self._has_from_elsewhere)
        self._drawer.stay_here(_DIFFERS_ELSEWHERE)

    def _append(self, part: Part) -> None:
        for size, rows in part.items():
            self.stores[size].append(rows)

    def _drawn_with(self, size: Size) -> dict[Size, Store]:
        """The stores that a call at this size fills."""
        stream_size = self._caller.stream_size
        return {each: store for each, store in self.stores.items() if stream_size(each) == stream_size(size)}

    def _bytes_a_replicate(self, size: Size) -> int:
        return sum(store.bytes_a_replicate for store in self._drawn_with(size).values())

    def _drop(self, sizes: Sequence[Size]) -> None:
        self.stores = {**self.stores, **{size: Store() for size in sizes}}
        self._replays.clear()
        self._caller.forget(sizes)

    def _repeats(self, spans: Sequence[Span]) -> bool:
        """Whether these streams give their stored replicates again. A subject that hangs is not held to that."""
        if not spans or self.hung:
            return True
        with self._calling(), ONE_AT_A_TIME:
            return repeats(self._caller, self.stores, spans)
        return True

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            with borrowed_globals():
                yield
        except Overdue:
            self.hung = True
