"""Lets several methods see the same data sets: each is generated once, and every method gets a copy of its own."""

import collections
import contextlib
import copy
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from esseen.errors import is_bad_input
from esseen.studies.replicates.calls import Chunk, PlainCaller, Span, Subject, generators
from esseen.studies.replicates.streams import Seeder, Words, borrowed_globals, generator, seed_globals, stream_words
from esseen.studies.sample import Size
from esseen.studies.settings import RunSettings, inside_subject

KEPT_BYTES = 2**28
"""Of the data sets that an experiment keeps for its other methods. One that was dropped is generated again."""

_IMMUTABLE = (float, int, bool, str, bytes, type(None), np.generic)


@dataclass(frozen=True)
class _Failure:
    """What the generator raised, in place of a data set."""

    error: Exception


class Shelf:
    """The data sets of one experiment, by condition and replicate. The oldest go first."""

    def __init__(self, reuse: bool) -> None:
        self.kept: dict[str, dict[int, Any]] = collections.defaultdict(dict)
        self._reuse = reuse
        self._bytes = 0
        self._users = 0
        self._lots: collections.deque[tuple[str, range, int]] = collections.deque()

    def put(self, name: str, indices: range, data_sets: list[Any]) -> None:
        self.kept[name].update(zip(indices, data_sets, strict=True))
        self._lots.append((name, indices, size := len(indices) * bytes_of(data_sets[0])))
        self._bytes += size
        self.drop_beyond(KEPT_BYTES)

    def drop_beyond(self, most_bytes: int) -> None:
        while self._bytes > most_bytes:
            name, indices, size = self._lots.popleft()
            self._bytes -= size
            for index in indices:
                self.kept[name].pop(index, None)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Without `reuse`, the data sets serve only the cells that are in use together: the generator may change."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not (self._users or self._reuse):
                self.drop_beyond(0)


class DataSets(PlainCaller):
    """Those of one condition, on the streams of its name."""

    def generated(self, first: int, count: int) -> list[Any]:
        def generate(span: Span, words: Words, seeders: Sequence[Seeder]) -> list[Any]:
            data_sets = []
            subject = self.subject
            for rng in generators(words, seeders):
                try:
                    # A generator may hand back one buffer again and again.
                    data_sets.append(private_copy(subject(rng)))
                except Exception as error:
                    if is_bad_input(error):
                        raise
                    data_sets.append(_Failure(error))
            return data_sets

        return self._seeded(Span(None, first, count), generate)


@dataclass(frozen=True)
class MethodCell:
    """One method in one condition. `method` and `generate` have its levels filled in. The name decides the streams."""

    name: str
    condition: str
    generate: Subject
    method: Subject


@dataclass(frozen=True)
class Cells:
    """The subject of a study: a cell for each size. It is called through `MethodCaller`."""

    by_size: tuple[MethodCell, ...]

    def __call__(self, *_: Any) -> Any:
        raise NotImplementedError("A cell's data set depends on the number of its replicate.")


class MethodCaller(PlainCaller):
    """`method(rng, data)`, where the data set depends on the condition alone, and `rng` on the method too."""

    takes_extras = True

    def __init__(self, cells: Mapping[Size, MethodCell], seed: int, name: str, run: RunSettings, shelf: Shelf) -> None:
        super().__init__(Cells(tuple(cells.values())), list(cells), seed, name, run)
        self._cells = cells
        self._shelf = shelf
        self._data_sets = {
            size: DataSets(cell.generate, [None], seed, cell.condition, run) for size, cell in cells.items()
        }
        self._served = dict.fromkeys(cells, 0)
        self._current: list[Any] = []

    def stream_names(self) -> set[str]:
        return {name for cell in self._cells.values() for name in (cell.name, cell.condition)}

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self._shelf.in_use()

    def forget(self, sizes: Sequence[Size]) -> None:
        self._served |= dict.fromkeys(sizes, 0)

    def portable(self) -> Self:
        twin = super().portable()
        twin._shelf = Shelf(reuse=False)
        twin._data_sets = {size: each.portable() for size, each in self._data_sets.items()}
        # Another process keeps nothing, since it serves one method.
        twin._served = dict.fromkeys(self._cells, sys.maxsize)
        return twin

    def draw(self, span: Span) -> Chunk:
        started = time.monotonic()
        with self._calling():
            self._current = self._fetched(span)
        generating = time.monotonic() - started
        self.bytes_a_data_set = bytes_of(self._current[0])
        try:
            chunk = super().draw(span)
        finally:
            self._current = []
        return Chunk(chunk.parts, chunk.seconds_a_call + generating / span.streams, generating)

    def replay(self, size: Size, index: int) -> Any:
        with borrowed_globals(), inside_subject(self._inner):
            self._current = self._data_sets[size].generated(index, 1)
            seed_globals(words := self._words(Span(size, index, 1))[0])
            return self._subject_at(size)(generator(words))

    def has_no_data_set(self, index: int) -> bool:
        """Whether the generator raises in this replicate of a cell."""
        with borrowed_globals(), inside_subject(self._inner):
            return type(self._data_sets[None].generated(index, 1)[0]) is _Failure

    def ignores_its_stream(self, size: Size) -> bool:
        return self._data_sets[size].ignores_its_stream(None)

    def _words(self, span: Span) -> Words:
        return stream_words(self.seed, self._cells[span.size].name, None, span.first, span.streams)

    def _fetched(self, span: Span) -> list[Any]:
        source = self._data_sets[span.size]
        end = span.first + span.streams
        # Replicates that are asked for a second time are being replayed, which tests the generator too.
        if span.first < self._served[span.size]:
            return source.generated(span.first, span.streams)
        self._served[span.size], kept, found = end, self._shelf.kept[source.name], list[Any]()
        while (index := span.first + len(found)) < end and index in kept:
            found.append(kept[index])
        if index < end:
            self._shelf.put(source.name, range(index, end), fresh := source.generated(index, end - index))
            found += fresh
        return found

    def _subject_at(self, size: Size) -> Callable[..., Any]:
        method = self._cells[size].method
        data_sets = iter(self._current)

        def call(rng: np.random.Generator, *_: Any) -> Any:
            if type(data := next(data_sets)) is _Failure:
                raise data.error
            return method(rng, private_copy(data))

        return call


def private_copy(data: Any) -> Any:
    """As deepcopy, which takes ten times as long for a few arrays."""
    kind = type(data)
    if kind is np.ndarray and not data.dtype.hasobject:
        return data.copy()
    if kind is tuple or kind is list:
        return kind([private_copy(part) for part in data])
    if kind is dict:
        return {key: private_copy(part) for key, part in data.items()}
    return data if isinstance(data, _IMMUTABLE) else copy.deepcopy(data)


def bytes_of(data: Any, depth: int = 4) -> int:
    """Roughly, with what it holds."""
    if hasattr(data, "nbytes"):
        return int(data.nbytes) + 200
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, tuple | list) else ()
    parts = parts if len(parts) or hasattr(data, "memory_usage") else getattr(data, "__dict__", {}).values()
    return sys.getsizeof(data) + sum(bytes_of(part, depth - 1) for part in (parts if depth else ()))
