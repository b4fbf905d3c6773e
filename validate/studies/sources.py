"""Where a study's replicates come from: finished results, or a subject that is called as they are needed."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from esseen import context
from esseen.errors import UsageError
from esseen.executors import cores
from esseen.executors.dispatch import Dispatcher
from esseen.studies import witnesses
from esseen.studies.bindings import Bindings
from esseen.studies.calls import Caller, Part, Span
from esseen.studies.conditions import Conditions
from esseen.studies.journal import Journal
from esseen.studies.memory import require_room
from esseen.studies.outcomes import agree, read_fields
from esseen.studies.sample import Size
from esseen.studies.store import Store
from esseen.studies.streams import borrowed_globals


class Source:
    """Replicates by size. By itself it holds finished results, and can draw no more."""

    finished = True
    stride = 1
    independent_by_design = False

    def __init__(self, sizes: Sequence[Size]) -> None:
        self.sizes = sizes
        self.stores = {size: Store() for size in sizes}

    def stream_size(self, size: Size) -> Size:
        return size

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        """Draw until there are `count` replicates at this size, or the monotonic clock passes the deadline."""

    def require_room(self, size: Size, count: int) -> None:
        """Refuse a count that would not fit in memory."""

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        """A forecast from the pace so far."""
        return 0.0

    def replay(self, size: Size, index: int) -> Any:
        raise UsageError("A study made from finished results has no subject to replay.")

    def in_use(self, sizes: Sequence[Size] = ()) -> contextlib.AbstractContextManager[None]:
        """Wraps all drawing. It first drops the replicates if the subject has changed since they were drawn.

        At these sizes some are replayed to find that out.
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

    def __init__(self, caller: Caller, parallel: bool | None) -> None:
        super().__init__(caller.sizes)
        self.caller, self.stride = caller, caller.stride
        self._dispatcher = Dispatcher(caller, parallel)
        self._journal = Journal(caller) if context.checkpoint() else None
        self._replays: dict[Size, bool] = {}
        self._bindings: Bindings | None = None
        self._unsettled = False
        self.independent_by_design = getattr(caller.subject, "esseen_thread_safe", 0) is True

    def stream_size(self, size: Size) -> Size:
        return self.caller.stream_size(size)

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        store, streams = self.stores[size], -(-count // self.stride)
        if store.count >= count:
            return
        together, self._unsettled = self._drawn_with(size), True
        with borrowed_globals(), cores.sharing_with_xdist(), contextlib.ExitStack() as stack:
            if self._journal:
                self.append(self._journal.restore(size, together, streams * self.stride))
                stack.callback(self._journal.save, size, together)
            while store.count < count and time.monotonic() < deadline:
                self.require_room(size, count)
                done, bytes_a_replicate = store.count // self.stride, self._bytes_a_replicate(size)
                missing = Span(size, done, streams - done)
                with contextlib.closing(self._dispatcher.advance(missing, store, bytes_a_replicate, deadline)) as parts:
                    for part in parts:
                        self.append(part)
                        if self._journal and self._journal.is_due():
                            self._journal.save(size, together)

    def require_room(self, size: Size, count: int) -> None:
        if count > (drawn := self.stores[size].count):
            require_room(self.caller.name, count, drawn, self._bytes_a_replicate(size))

    def _drawn_with(self, size: Size) -> dict[Size, Store]:
        return {each: store for each, store in self.stores.items() if self.stream_size(each) == self.stream_size(size)}

    def _bytes_a_replicate(self, size: Size) -> int:
        return sum(store.bytes_a_replicate for store in self._drawn_with(size).values())

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        drawn = {self.stream_size(size): self.stores[size].count for size in sizes}
        return sum(self._dispatcher.forecast(size, max(count - done, 0) / self.stride) for size, done in drawn.items())

    def replay(self, size: Size, index: int) -> Any:
        with contextlib.ExitStack() as stack:
            if self._has_same_bindings():
                self._unsettled = True
                stack.callback(self._settle)
            return self.caller.replay(size, index)

    @contextlib.contextmanager
    def in_use(self, sizes: Sequence[Size] = ()) -> Iterator[None]:
        try:
            self._drop_if_stale(sizes)
            yield
        finally:
            self._settle()

    def _has_same_bindings(self) -> bool:
        return self._bindings is None or self._bindings.same_as(Bindings(self.caller.subject))

    def _drop_if_stale(self, sizes: Sequence[Size]) -> None:
        before, self.caller.conditions = self.caller.conditions, Conditions.current()
        if not any(store.count for store in self.stores.values()):
            return
        unchanged = before.raise_alike(self.caller.conditions) and self._has_same_bindings()
        if sizes:
            self._replays.clear()
        # The first replicates too, in case the later ones were drawn after the change.
        with borrowed_globals():
            firsts = (self._repeats(Span(size, 0, 1)) for size in sizes if self.stores[size].count)
            if unchanged and all(map(self.replays, sizes)) and all(firsts):
                return
        self.stores = {size: Store() for size in self.sizes}
        self._dispatcher = Dispatcher(self.caller, self._dispatcher.parallel)
        self._replays, self._bindings = {}, None
        if self._journal:
            # A resumed run could not tell which form of the subject the saved replicates came from.
            self._journal.discard()
            self._journal = None

    def _settle(self) -> None:
        """After any call of the subject, so that what it changes by itself is not taken for the user's change."""
        if self._unsettled:
            self._bindings, self._unsettled = Bindings(self.caller.subject), False

    def replays(self, size: Size) -> bool:
        key = self.stream_size(size)
        if self.stores[size].count and key not in self._replays:
            with borrowed_globals():
                spans = witnesses.to_replay(self.stores[size], size, self.stride)
                self._replays[key] = all(map(self._repeats, spans))
            self._unsettled = True
        return self._replays.get(key, True)

    def _repeats(self, span: Span) -> bool:
        first = span.first * self.stride
        for part in self.caller.draw(span).parts:
            end = first + part[span.size].count
            stored = {size: self.stores[size].rows(first, end).fields for size in part}
            if not all(agree(rows.fields, stored[size], exactly=False) for size, rows in part.items()):
                return False
            first = end
        return True

    def matches(self, size: Size, index: int, outcome: Any) -> bool:
        """Whether an outcome is the stored replicate."""
        fields = {key: array[np.newaxis] for key, array in read_fields(outcome).items()}
        return agree(fields, self.stores[size].rows(index, index + 1).fields, exactly=False)

    def ignores_its_stream(self, size: Size) -> bool:
        return self.caller.ignores_its_stream(size)
