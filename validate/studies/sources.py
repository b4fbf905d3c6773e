"""The three kinds of source of replicates: a plain subject, a batched one, and finished results."""

import inspect
import math
import time
import traceback
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from esseen.errors import UsageError, is_bad_input
from esseen.studies.outcomes import LARGEST_INTEGER, Fields, read_fields, split_sizes, stack_replicates
from esseen.studies.sample import Size
from esseen.studies.store import Incidents, Store
from esseen.studies.streams import (
    Words,
    borrowed_globals,
    generator,
    probe_globals,
    seed_globals,
    stream_words,
    was_used,
)

Subject = Callable[..., Any]

_CHUNK_SECONDS = 0.2
_LARGEST_CHUNK = 2**14
_FLOATS, _INTEGERS = (float, np.floating, np.bool_), (int, np.integer)


class Source:
    """Replicates by size. By itself it holds finished results, and can draw no more."""

    finished = True
    stride = 1

    def __init__(self, sizes: Sequence[Size]) -> None:
        self.sizes = sizes
        self.stores = {size: Store() for size in sizes}

    def stream_size(self, size: Size) -> Size:
        """The size that enters the derivation of the streams: None where one call serves all sizes."""
        return size

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        """Draw until there are `count` replicates at this size, or the monotonic clock passes the deadline."""

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        """A forecast from the pace so far."""
        return 0.0

    def replay(self, size: Size, index: int) -> Any:
        raise UsageError("A study made from finished results has no subject to replay.")

    def replays(self, size: Size) -> bool:
        """Whether running the first replicate again gives the value that it gave before."""
        return True

    def ignores_its_stream(self, size: Size) -> bool:
        return False

    def append_batch(self, count: int | None, outcome: Any, incidents: Incidents) -> None:
        columns = None if self.sizes[0] is None else len(self.sizes)
        for store, fields in zip(self.stores.values(), split_sizes(read_fields(outcome), count, columns), strict=True):
            store.append(len(next(iter(fields.values()))), fields, incidents)


class _Calls:
    """Calls a subject on one stream after another, and notes the exceptions and warnings of each."""

    def __init__(self) -> None:
        self.index = 0
        self.incidents = Incidents()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = self._note_warning
            yield

    def note_exception(self, error: Exception) -> None:
        if is_bad_input(error):
            raise error
        if self.incidents.first_exception is None:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            text = f"{type(error).__name__}: {_first_line(error)} ({Path(frame.filename).name}:{frame.lineno})"
            self.incidents.first_exception = self.index, text

    def _note_warning(self, message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
        place = (category.__name__, Path(filename).name, lineno)
        indices = self.incidents.warnings.setdefault(place, (_first_line(message), []))[1]
        if not indices or indices[-1] != self.index:
            indices.append(self.index)


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0][:300]


class SubjectSource(Source, ABC):
    """A function that gives `stride` replicates for each random stream."""

    finished = False

    def __init__(self, subject: Subject, sizes: Sequence[Size], seed: int, name: str) -> None:
        super().__init__(sizes)
        self.subject, self.seed, self.name = subject, seed, name
        self._pace: dict[Size, float] = {}
        self._replays: dict[Size, bool] = {}
        _require_signature(subject, self._arguments(sizes[0]))

    @abstractmethod
    def _arguments(self, size: Size) -> dict[str, Any]:
        """What follows `rng` in a call."""

    @abstractmethod
    def _draw(self, size: Size, first_stream: int, streams: int) -> None: ...

    @abstractmethod
    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        """The replicate `index` within the outcome of its call."""

    def extend(self, size: Size, count: int, deadline: float = math.inf) -> None:
        store, paced = self.stores[size], self.stream_size(size)
        if store.count >= count:
            return
        with borrowed_globals():
            while store.count < count and (started := time.monotonic()) < deadline:
                # Chunks only set how often the clock is read: no result depends on them.
                affordable = _CHUNK_SECONDS / self._pace.get(paced, math.inf)
                replicates = min(count - store.count, affordable, max(store.count, 1) * 8, _LARGEST_CHUNK)
                streams = max(1, math.ceil(replicates / self.stride))
                self._draw(size, store.count // self.stride, streams)
                self._pace[paced] = max(time.monotonic() - started, 1e-9) / (streams * self.stride)

    def seconds_to_reach(self, sizes: Sequence[Size], count: float) -> float:
        # A first call may import or compile, so it sets no pace.
        drawn = {self.stream_size(size): self.stores[size].count for size in sizes}
        missing = {size: max(count - done, 0) for size, done in drawn.items() if done > self.stride}
        return sum(self._pace.get(size, 0.0) * replicates for size, replicates in missing.items())

    def replay(self, size: Size, index: int) -> Any:
        words = self._words(size, index // self.stride, 1)[0]
        with borrowed_globals():
            seed_globals(words)
            return self._row(self.subject(generator(words), *self._arguments(size).values()), size, index)

    def replays(self, size: Size) -> bool:
        paced = self.stream_size(size)
        if paced not in self._replays:
            with warnings.catch_warnings(action="ignore"):
                try:
                    self._replays[paced] = self.matches(size, 0, self.replay(size, 0))
                except Exception:
                    self._replays[paced] = bool(self.stores[size].broken(1)[0])
        return self._replays[paced]

    def matches(self, size: Size, index: int, outcome: Any) -> bool:
        """Whether an outcome is the stored replicate, up to the rounding that threaded libraries vary."""
        stored = self.stores[size].fields(index + 1)
        return all(
            np.allclose(array, stored[key][index] if key in stored else np.nan, rtol=1e-9, atol=0, equal_nan=True)
            for key, array in read_fields(outcome).items()
        )

    def ignores_its_stream(self, size: Size) -> bool:
        """True if the subject reseeds a global generator, or draws from neither those nor `rng`."""
        untouched, ends, used = [], [], False
        with borrowed_globals(), warnings.catch_warnings(action="ignore"):
            for words in self._words(size, 0, 2):
                seed_globals(words)
                untouched.append(probe_globals())
                seed_globals(words)
                rng = generator(words)
                try:
                    self.subject(rng, *self._arguments(size).values())
                except Exception:
                    return False
                ends.append(probe_globals())
                used |= was_used(rng, words)
        reseeds = any(first == second for first, second in zip(*ends, strict=True))
        return reseeds or (not used and ends == untouched)

    def _words(self, size: Size, first_stream: int, streams: int) -> Words:
        return stream_words(self.seed, self.name, self.stream_size(size), first_stream, streams)


class PlainSource(SubjectSource):
    """`subject(rng, size)`, called once for each replicate at each size that is needed."""

    _uses_globals = False

    def _arguments(self, size: Size) -> dict[str, Any]:
        return {} if size is None else {"size": size}

    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        return outcome

    def _draw(self, size: Size, first_stream: int, streams: int) -> None:
        words = self._words(size, first_stream, streams)
        if not self._uses_globals:
            # Seeding the global generators costs more than many subjects do, so first see whether they move at all.
            seed_globals(words[0])
            untouched = probe_globals()
            seed_globals(words[0])
            fields, incidents = self._call(size, first_stream, words)
            self._uses_globals = probe_globals() != untouched
        if self._uses_globals:
            fields, incidents = self._call(size, first_stream, words)
        self.stores[size].append(streams, fields, incidents)

    def _call(self, size: Size, first: int, words: Words) -> tuple[Fields, Incidents]:
        calls, subject, arguments = _Calls(), self.subject, tuple(self._arguments(size).values())
        outcomes: list[float | Fields | None] = []
        with calls.watching():
            for calls.index, state in enumerate(words, first):
                if self._uses_globals:
                    seed_globals(state)
                try:
                    outcome = subject(generator(state), *arguments)
                except Exception as error:
                    calls.note_exception(error)
                    outcomes.append(None)
                else:
                    plain = isinstance(outcome, _FLOATS) or (
                        isinstance(outcome, _INTEGERS) and abs(int(outcome)) <= LARGEST_INTEGER
                    )
                    outcomes.append(float(outcome) if plain else read_fields(outcome))
        return stack_replicates(outcomes), calls.incidents


class BatchedSource(SubjectSource):
    """`subject(rng, count, sizes)`, called with all sizes on whole blocks."""

    def __init__(self, subject: Subject, sizes: Sequence[Size], seed: int, name: str, block: int) -> None:
        self.stride = block
        super().__init__(subject, sizes, seed, name)

    def _arguments(self, size: Size) -> dict[str, Any]:
        return {"count": self.stride} | ({} if size is None else {"sizes": np.array(self.sizes)})

    def stream_size(self, size: Size) -> Size:
        return None

    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        batches = split_sizes(read_fields(outcome), self.stride, None if size is None else len(self.sizes))
        row = {key: array[index % self.stride] for key, array in batches[self.sizes.index(size)].items()}
        return row["estimate"] if list(row) == ["estimate"] else row

    def _draw(self, size: Size, first_stream: int, streams: int) -> None:
        for stream, words in enumerate(self._words(size, first_stream, streams), first_stream):
            calls = _Calls()
            calls.index = stream * self.stride
            seed_globals(words)
            try:
                with calls.watching():
                    outcome = self.subject(generator(words), *self._arguments(size).values())
            except Exception as error:
                calls.note_exception(error)
                for store in self.stores.values():
                    store.append(self.stride, {}, calls.incidents)
            else:
                self.append_batch(self.stride, outcome, calls.incidents)


def _require_signature(subject: Subject, arguments: dict[str, Any]) -> None:
    call = f"subject({', '.join(['rng', *arguments])})"
    if not callable(subject):
        raise UsageError(
            f"The subject must be a function, called as {call}. For finished results use Study.from_results."
        )
    try:
        signature = inspect.signature(subject).replace(return_annotation=inspect.Signature.empty)
        signature = signature.replace(parameters=[p.replace(annotation=p.empty) for p in signature.parameters.values()])
    except ValueError:  # Some built-in callables have none, and then the first call tells.
        return
    try:
        signature.bind(None, *arguments.values())
    except TypeError:
        if "count" in signature.parameters and "count" not in arguments:
            raise UsageError(
                f"The subject takes {signature}, so it gives many replicates. Use Study.batched."
            ) from None
        sized = "size" in arguments or "sizes" in arguments
        raise UsageError(
            f"The study calls {call}, but the subject takes {signature}. Change the subject, or "
            f"{'leave out sizes=' if sized else 'give sizes='} if it {'has no size' if sized else 'needs a size'}."
        ) from None
