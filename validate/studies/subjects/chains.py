"""Runs an MCMC kernel from exact draws of its target, for as many steps as it needs to forget them."""

import contextlib
import itertools
import math
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from esseen.arguments import Floats
from esseen.errors import UsageError, is_bad_input
from esseen.stats.forgetting import FEWEST_CHAINS, Memory
from esseen.studies.replicates.streams import borrowed_globals, generator, seed_globals, stream_words
from esseen.studies.subjects.composites import Composite, require_call
from esseen.studies.values.flattening import Form

MOST_MEMORY, MOST_UNMOVED = 1 / 2, 1 / 32
"""What a pass allows. A fault shows in proportion to 1 - memory, and more steps cost more."""
# The pilot aims well below those, so that its own error leaves the check room to prove them.
_WANTED_MEMORY = 0.3
_WANTED_UNMOVED = 1 / 64
_FIRST_CHAINS = 128
_PILOT_CHAINS = 2048
_MOST_STEPS = 1024
_MILD_LEVEL = 0.1


class _Walk(NamedTuple):
    """One chain of the pilot, or one batch. `start` and `end` have a row for each chain."""

    state: Any
    steps: int
    start: Floats
    end: Floats


@dataclass(eq=False)
class Chain(Composite):
    """A pilot run, within the first call, chooses the steps. `memory` is its estimate, and decides no verdict."""

    functions = ("step", "draw")

    step: Callable[..., Any]
    draw: Callable[..., Any]
    stated_steps: int | None
    batched: bool
    steps: int = field(default=0, init=False)
    memory: float = field(default=math.nan, init=False)

    @property
    def under_test(self) -> Callable[..., Any]:
        return self.step

    def require_signatures(self) -> None:
        require_call("step", self.step, "rng", "x")
        require_call("draw", self.draw, "rng", *["count"] * self.batched)

    def __call__(self, rng: np.random.Generator, *count: int) -> Any:
        self.tune(*count)
        return self.moved(rng, self.draw(rng, *count), self.steps)

    def forget(self) -> None:
        self.steps = 0
        self.memory = math.nan

    def moved(self, rng: np.random.Generator, state: Any, steps: int) -> Any:
        """The state after so many steps."""
        # A step may copy a global generator and never move it, as emcee does. It would then repeat its numbers.
        for seed in rng.bit_generator.random_raw(steps).tolist():
            _reseed(seed)
            state = self.step(rng, state)
            if state is None:
                raise UsageError("step(rng, x) returned None. It must return the new state.")
        return state

    def tune(self, *count: int) -> None:
        """Run the pilot, unless it has run."""
        if not self.steps:
            with borrowed_globals():
                self.steps, self.memory = _Pilot(self, count).run()


class _Pilot:
    """Doubles the steps until its chains have forgotten their starts. While that is far off, a few chains do."""

    def __init__(self, chain: Chain, count: tuple[int, ...]) -> None:
        self._chain = chain
        self._count = count
        self._rngs = map(self._stream, itertools.count())
        self._form = Form()
        self._walks: list[_Walk] = []

    def run(self) -> tuple[int, float]:
        """The steps, and the memory after them."""
        steps = self._chain.stated_steps or 1
        self._start(_FIRST_CHAINS)
        memory = self._memory_after(steps)
        if not self._chain.stated_steps:
            while memory and steps < _MOST_STEPS and memory.lower(_MILD_LEVEL) > _WANTED_MEMORY:
                steps *= 2
                memory = self._memory_after(steps)
            if memory and steps < _MOST_STEPS:
                self._start(_PILOT_CHAINS - _FIRST_CHAINS)
                memory = self._memory_after(steps)
            while memory and steps < _MOST_STEPS and _remembers(memory):
                steps *= 2
                memory = self._memory_after(steps)
        return steps, memory.estimate if memory else math.nan

    def _start(self, chains: int) -> None:
        for rng in itertools.islice(self._rngs, math.ceil(chains / math.prod(self._count))):
            with _failure_passed_over():
                state = self._chain.draw(rng, *self._count)
                # The start is read at once, since a step may change the state in place.
                start = self._rows(state)
                self._walks.append(_Walk(state, 0, start, start))

    def _memory_after(self, steps: int) -> Memory | None:
        """None if too few chains are left for that."""
        earlier = self._walks
        self._walks = []
        for walk, rng in zip(earlier, self._rngs, strict=False):
            with _failure_passed_over():
                state = self._chain.moved(rng, walk.state, steps - walk.steps)
                end = self._rows(state)
                if end.shape != walk.start.shape:
                    raise UsageError(
                        f"draw gives {walk.start.shape[1]} numbers a state, but step gives {end.shape[1]}. "
                        "step must return the new state alone, in the form that it was given."
                    )
                self._walks.append(_Walk(state, steps, walk.start, end))
        if not self._walks:
            return None
        starts = np.concatenate([walk.start for walk in self._walks])
        ends = np.concatenate([walk.end for walk in self._walks])
        sound = (np.isfinite(starts) & np.isfinite(ends)).all(axis=1)
        if np.count_nonzero(sound) < FEWEST_CHAINS:
            return None
        return Memory(starts[sound], ends[sound], self._form.names(starts.shape[1]))

    def _rows(self, state: Any) -> Floats:
        values = self._form.read(state, len(self._count))
        if values.shape[: len(self._count)] != self._count:
            raise UsageError(
                f"A batched state needs a row for each of the {self._count[0]} chains, not {values.shape}."
            )
        return values.reshape(math.prod(self._count), -1)

    def _stream(self, index: int) -> np.random.Generator:
        words = stream_words(*self._chain.streams, None, index, 1)[0]
        seed_globals(words)
        return generator(words)


def _reseed(seed: int) -> None:
    """As `seed_globals`, from one word. That takes a third of the time, which counts beside a cheap step."""
    np.random.seed(seed >> 32)
    random.seed(seed)
    torch = sys.modules.get("torch")
    if torch:
        torch.default_generator.manual_seed(seed)


def _remembers(memory: Memory) -> bool:
    return memory.estimate > _WANTED_MEMORY or memory.unmoved(_MILD_LEVEL).estimate > _WANTED_UNMOVED


@contextlib.contextmanager
def _failure_passed_over() -> Iterator[None]:
    """A pilot only tunes. The replicates count how often the subject fails."""
    try:
        yield
    except Exception as error:
        if is_bad_input(error) or isinstance(error, MemoryError):
            raise
