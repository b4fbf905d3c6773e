"""Calls a subject on a span of its random streams. The result is the same in any thread, process or machine."""

import contextlib
import copy
import math
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from esseen.arguments import accepts, signature_of
from esseen.errors import BrokenReplicate, UsageError, is_bad_input
from esseen.studies.replicates.error_handling import ErrorHandling
from esseen.studies.replicates.store import Incidents, Rows
from esseen.studies.replicates.streams import (
    Seeder,
    Words,
    borrowed_globals,
    generator,
    global_seeders,
    probe_globals,
    seed_globals,
    stream_words,
    was_used,
)
from esseen.studies.sample import Size
from esseen.studies.settings import Recorder, RunSettings, inside_subject
from esseen.studies.subjects.composites import Composite
from esseen.studies.values.fields import Fields, Returned, plain_fields, read_fields, split_sizes, stack_replicates
from esseen.studies.values.flattening import LARGEST_INTEGER, Form, leaves
from esseen.studies.values.labels import Axes, axes_of, require_same_axes

Subject = Callable[..., Any]
Part = dict[Size, Rows]

_FLOATS = (float, np.bool_)
_INTEGERS = (int, np.integer)


class Span(NamedTuple):
    """Consecutive streams, each of which is one call of the subject."""

    size: Size
    first: int
    streams: int


@dataclass(frozen=True)
class Chunk:
    parts: list[Part]
    seconds_a_call: float
    seconds_preparing: float = 0.0
    """The part of the whole chunk's time that went into the input of the calls."""


class _Calls:
    """Notes the exceptions and warnings of one call after another."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.incidents = Incidents()
        self.form = Form()

    def note_warning(self, message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
        place = (category.__name__, Path(filename).name, lineno)
        indices = self.incidents.warnings.setdefault(place, (_first_line(message), []))[1]
        if not indices or indices[-1] != self.index:
            indices.append(self.index)

    def note_exception(self, error: Exception) -> None:
        if is_bad_input(error):
            raise error
        if isinstance(error, MemoryError):
            raise UsageError(
                f"The subject ran out of memory. {_first_line(error) or 'No size was given'}. "
                "Use smaller sizes, or a smaller block= in a batched study."
            ) from None
        if self.incidents.first_exception is None and isinstance(error, BrokenReplicate):
            self.incidents.first_exception = self.index, str(error), ""
        elif self.incidents.first_exception is None:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            what = f"raised {type(error).__name__} ({Path(frame.filename).name}:{frame.lineno})"
            self.incidents.first_exception = self.index, what, _first_line(error)


_watched: ContextVar[_Calls] = ContextVar("esseen_watched")
_in_threads = ContextVar("esseen_in_threads", default=False)


def _note_warning(*warning: Any) -> None:
    _watched.get(_Calls(0)).note_warning(*warning)


@contextlib.contextmanager
def _watching(calls: _Calls) -> Iterator[None]:
    token = _watched.set(calls)
    try:
        yield
    finally:
        _watched.reset(token)


@contextlib.contextmanager
def watching_threads(error_handling: ErrorHandling) -> Iterator[None]:
    """Warning filters belong to the process, so they are set once for all threads that copy this context."""
    token = _in_threads.set(True)
    try:
        with error_handling.in_force(_note_warning):
            yield
    finally:
        _in_threads.reset(token)


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0][:300]


def is_kernel(subject: object) -> bool:
    """Whether a subject says that it keeps no state, draws from rng alone, gives independent rows and frees the GIL."""
    return getattr(subject, "esseen_thread_safe", 0) is True


class Caller(ABC):
    """Calls a subject, which gives `stride` replicates for each random stream."""

    stride = 1
    takes_extras = False
    bytes_a_data_set = 0
    _is_quick = False
    _seconds_to_seed = math.inf
    _seeders: tuple[Seeder, ...] = ()
    """Those of the global generators that the subject has been seen to use."""

    def __init__(self, subject: Subject, sizes: Sequence[Size], seed: int, name: str, run: RunSettings) -> None:
        self.subject = subject
        self.sizes = sizes
        self.seed = seed
        self.name = name
        self.error_handling = ErrorHandling.current()
        self.is_kernel = is_kernel(subject)
        self._inner = run.for_subject(name)
        _require_signature(subject, self._arguments(sizes[0]))

    @abstractmethod
    def stream_size(self, size: Size) -> Size:
        """The size that enters the derivation of the streams: None where one call serves all sizes."""

    @abstractmethod
    def _arguments(self, size: Size) -> dict[str, Any]:
        """What follows `rng` in a call."""

    @abstractmethod
    def _call(self, span: Span, words: Words, seeders: Sequence[Seeder]) -> list[Part]: ...

    @abstractmethod
    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        """The replicate `index` within the outcome of its call."""

    def draw(self, span: Span) -> Chunk:
        """Call the subject on each stream of the span. This leaves the global generators in any state."""
        started = time.monotonic()
        with self._calling():
            parts = self._seeded(span, self._call)
        return Chunk(parts, max(time.monotonic() - started, 1e-9) / span.streams)

    def stream_names(self) -> set[str]:
        """The names from which its random streams are derived."""
        return {self.name}

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def forget(self, sizes: Sequence[Size]) -> None:
        """Start afresh at these sizes, since the subject may have changed."""
        if isinstance(self.subject, Composite):
            self.subject.forget()

    def portable(self) -> Self:
        """A copy for another process, where there is no run to record what the subject itself claims."""
        twin = copy.copy(self)
        twin._inner = replace(self._inner, recorder=Recorder())
        return twin

    def replay(self, size: Size, index: int) -> Any:
        words = self._words(Span(size, index // self.stride, 1))[0]
        with borrowed_globals(), inside_subject(self._inner):
            seed_globals(words)
            return self._row(self.subject(generator(words), *self._arguments(size).values()), size, index)

    def ignores_its_stream(self, size: Size) -> bool:
        """True if the subject reseeds a global generator, or draws from neither those nor `rng`."""
        untouched = []
        ends = []
        used = False
        with borrowed_globals(), self._calling(), _watching(_Calls(0)):
            for words in self._words(Span(size, 0, 2)):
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
        reseeds = any(ends[0].get(seeder) == at for seeder, at in ends[1].items())
        return reseeds or (not used and ends == untouched)

    def _seeded(self, span: Span, call: Callable[[Span, Words, Sequence[Seeder]], list[Any]]) -> list[Any]:
        """What `call` gives on these streams, as if all global generators were seeded for each of them."""
        words = self._words(span)
        if _in_threads.get():
            return call(span, words, ())
        # Beside a whole block, seeding costs little.
        if self.stride > 1:
            seeders = global_seeders()
            parts = call(span, words, seeders)
            # A call that has loaded a generator drew from it unseeded.
            return parts if seeders == global_seeders() else call(span, words, global_seeders())
        started = time.perf_counter()
        seed_globals(words[0])
        self._seconds_to_seed = min(self._seconds_to_seed, time.perf_counter() - started)
        untouched = probe_globals()
        # Seeding can cost many times what the subject does, so a quick one gets it only for a generator that it moves.
        # A slower one could copy a state without moving it, as emcee does.
        while True:
            seeders = self._seeders if self._is_quick else global_seeders()
            seed_globals(words[0])
            started = time.perf_counter()
            parts = call(span, words, seeders)
            pace = (time.perf_counter() - started) / span.streams / self._seconds_to_seed
            self._is_quick = pace < (1 + len(seeders)) / 2
            # A generator that the call itself has loaded counts as moved.
            moved = tuple(
                seed for seed, at in probe_globals().items() if at != untouched.get(seed) and seed not in seeders
            )
            if not moved:
                return parts
            self._seeders = self._seeders + moved
            self._is_quick = True

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        in_force = contextlib.nullcontext() if _in_threads.get() else self.error_handling.in_force(_note_warning)
        with in_force, inside_subject(self._inner):
            yield

    def _words(self, span: Span) -> Words:
        return stream_words(self.seed, self.name, self.stream_size(span.size), span.first, span.streams)


class PlainCaller(Caller):
    """`subject(rng, size)`, called once for each replicate at each size that is needed."""

    def stream_size(self, size: Size) -> Size:
        return size

    def _arguments(self, size: Size) -> dict[str, Any]:
        return {} if size is None else {"size": size}

    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        return outcome

    def _subject_at(self, size: Size) -> Subject:
        return self.subject

    def _call(self, span: Span, words: Words, seeders: Sequence[Seeder]) -> list[Part]:
        calls = _Calls(span.first)
        subject = self._subject_at(span.size)
        arguments = tuple(self._arguments(span.size).values())
        calls.form.takes_extras = self.takes_extras
        outcomes: list[Returned] = []
        with _watching(calls):
            for calls.index, rng in enumerate(generators(words, seeders), span.first):
                try:
                    outcome = subject(rng, *arguments)
                except Exception as error:
                    calls.note_exception(error)
                    outcomes.append(None)
                else:
                    outcomes.append(float(outcome) if isinstance(outcome, _FLOATS) else _read_one(outcome, calls.form))
        return [{span.size: Rows(span.streams, stack_replicates(outcomes), calls.incidents, calls.form)}]


def _read_one(outcome: Any, form: Form) -> Returned:
    if type(outcome) is dict and (numbers := plain_fields(outcome, form)):
        return numbers
    if isinstance(outcome, np.floating):
        form.note_dtype(type(outcome).__name__)
    elif not (isinstance(outcome, _INTEGERS) and abs(int(outcome)) <= LARGEST_INTEGER):
        return read_fields(outcome, form)
    return float(outcome)


class BatchedCaller(Caller):
    """`subject(rng, count, sizes)`, called with all sizes on whole blocks."""

    def __init__(
        self, subject: Subject, sizes: Sequence[Size], seed: int, name: str, run: RunSettings, block: int
    ) -> None:
        self.stride = block
        super().__init__(subject, sizes, seed, name, run)

    def stream_size(self, size: Size) -> Size:
        return None

    def _arguments(self, size: Size) -> dict[str, Any]:
        return {"count": self.stride} | ({} if size is None else {"sizes": np.array(self.sizes)})

    def _row(self, outcome: Any, size: Size, index: int) -> Any:
        batch = read_batch(outcome, self.stride, self.sizes, Incidents())[size]
        rows = {key: array[index % self.stride :][:1] for key, array in batch.fields.items()}
        row = {key: _first(array if key == "control" else batch.form.restored(array)) for key, array in rows.items()}
        return row["estimate"] if list(row) == ["estimate"] else row

    def _call(self, span: Span, words: Words, seeders: Sequence[Seeder]) -> list[Part]:
        return [
            self._block(span.size, stream, rng) for stream, rng in enumerate(generators(words, seeders), span.first)
        ]

    def _block(self, size: Size, stream: int, rng: np.random.Generator) -> Part:
        calls = _Calls(stream * self.stride)
        try:
            with _watching(calls):
                outcome = self.subject(rng, *self._arguments(size).values())
        except Exception as error:
            calls.note_exception(error)
            return dict.fromkeys(self.sizes, Rows(self.stride, {}, calls.incidents, calls.form))
        return read_batch(outcome, self.stride, self.sizes, calls.incidents)


def _first(rows: Any) -> Any:
    return {name: part[0] for name, part in rows.items()} if isinstance(rows, dict) else rows[0]


def generators(words: Words, seeders: Sequence[Seeder]) -> Iterator[np.random.Generator]:
    """That of each stream in turn, once these global generators are seeded for it."""
    seedings = [seeder(words) for seeder in seeders]
    for state in words:
        for seeding in seedings:
            next(seeding)
        yield generator(state)


def read_batch(outcome: Any, count: int | None, sizes: Sequence[Size], incidents: Incidents) -> Part:
    form = Form()
    if sizes[0] is not None:
        for part in leaves(outcome).values() if isinstance(outcome, Mapping) else [outcome]:
            _require_order_of_sizes(axes_of(part, 1), sizes)
    return as_part(read_fields(outcome, form, 1 if sizes[0] is None else 2), count, sizes, incidents, form)


def _require_order_of_sizes(axes: Axes, sizes: Sequence[Size]) -> None:
    """Columns are taken in the order of the sizes, so columns that are labelled with those must be in that order."""
    wanted = [f"{size:.15g}" for size in sizes]
    labels = [label.removesuffix(".0") for label in axes[0]] if axes else []
    if set(labels) == set(wanted):
        require_same_axes("The result", [labels], "sizes=", [wanted])


def as_part(results: Fields, count: int | None, sizes: Sequence[Size], incidents: Incidents, form: Form) -> Part:
    batches = split_sizes(results, count, None if sizes[0] is None else len(sizes))
    return {
        size: Rows(len(next(iter(fields.values()))), fields, incidents, form)
        for size, fields in zip(sizes, batches, strict=True)
    }


def _require_signature(subject: Subject, arguments: dict[str, Any]) -> None:
    call = f"subject({', '.join(['rng', *arguments])})"
    if not callable(subject):
        raise UsageError(
            f"The subject must be a function, called as {call}. For finished results use Study.from_results."
        )
    if accepts(subject, None, *arguments.values()):
        return
    signature = signature_of(subject)
    if signature and "count" in signature.parameters and "count" not in arguments:
        raise UsageError(f"The subject takes {signature}, so it gives many replicates. Use Study.batched.")
    sized = "size" in arguments or "sizes" in arguments
    fix = "leave out sizes= if it has no size" if sized else "give sizes= if it needs a size"
    raise UsageError(f"The study calls {call}, but the subject takes {signature}. Change the subject, or {fix}.")
