"""Runs an SDE scheme at several step counts on one Brownian path, for measuring its order."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats, whole_number
from esseen.errors import UsageError
from esseen.studies.parameters import Assembled, Parameters, bound, names_accepted

Scheme = Callable[[Floats, float], ArrayLike]


@runtime_checkable
class Sampler(Protocol):
    """A sampler of `esseen.kernels`, such as `Euler`. Importing it would load Numba for every study."""

    model: Any
    scheme: Any
    x0: Any
    noise: str

    def draw_starts(self, rng: np.random.Generator, count: int) -> Floats: ...

    def driven_by(self, dW: ArrayLike, dt: float, starts: ArrayLike) -> Floats: ...

    def describe(self) -> dict[str, str]: ...


@dataclass(frozen=True)
class CoupledErrors(Assembled):
    """A batched subject: the scheme less the exact solution, or less itself at half the step, on the same noise."""

    scheme: Scheme | Sampler
    exact: Scheme | None
    horizon: float
    noises: int | None

    def takes(self, names: Sequence[str]) -> list[str]:
        scheme = None if isinstance(self.scheme, Sampler) else self.scheme
        return [*names_accepted(scheme, names), *names_accepted(self.exact, names)]

    def at(self, parameters: Parameters) -> Self:
        scheme = self.scheme if isinstance(self.scheme, Sampler) else bound(self.scheme, parameters)
        return replace(self, scheme=scheme, exact=bound(self.exact, parameters))

    def __call__(self, rng: np.random.Generator, count: int, steps: Sequence[int]) -> Floats:
        finest = max(steps) * (2 if self.exact is None else 1)
        extra_axis = () if self.noises is None else (self.noises,)
        increments = rng.normal(scale=math.sqrt(self.horizon / finest), size=(count, finest, *extra_axis))
        scheme = self.scheme
        if isinstance(scheme, Sampler):
            scheme = functools.partial(_ends, scheme, scheme.draw_starts(rng, count))

        shapes: set[tuple[int, ...]] = set()

        def run(method: Scheme, n: int) -> Floats:
            coarse = increments.reshape(count, n, finest // n, *extra_axis).sum(axis=2)
            ends = np.asarray(method(coarse, self.horizon / n))
            shapes.add(ends.shape)
            if ends.shape[:1] != (count,) or len(shapes) > 1:
                raise UsageError(
                    f"The scheme and exact must both return one end value for each of the {count} paths, in the same "
                    f"shape, but they gave {' and '.join(map(str, sorted(shapes)))}."
                )
            return ends

        if self.exact is None:
            ends = {n: run(scheme, n) for n in sorted({*steps, *(2 * n for n in steps)})}
            return np.stack([_difference(ends[n], ends[2 * n], 2 * n) for n in steps], axis=1)
        reference = run(self.exact, finest)
        return np.stack([_difference(run(scheme, n), reference, finest) for n in steps], axis=1)


def _difference(first: Floats, second: Floats, steps: int) -> Floats:
    """That of two sets of ends. It is 0 if the rounding of so many steps explains all of it, as for an exact scheme."""
    difference = first - second
    epsilon = max(np.finfo(np.result_type(ends, np.float32)).eps for ends in (first, second))
    is_rounding = np.abs(difference).max() <= 4 * math.sqrt(steps) * epsilon * np.abs(second).max() < math.inf
    return np.zeros_like(difference) if is_rounding else difference


def _ends(sampler: Sampler, starts: Floats, dW: Floats, dt: float) -> Floats:
    return sampler.driven_by(np.atleast_3d(dW), dt, starts)


def noise_axis(scheme: object, exact: object, noises: int | None) -> int | None:
    """The length of the last axis of the increments, if they have one. What cannot be coupled is refused."""
    noises = None if noises is None else whole_number("noises", noises)
    if isinstance(scheme, type) and hasattr(scheme, "driven_by"):
        raise UsageError(f"Give the sampler its model, as in Study.coupled({scheme.__name__}(model, x0=1), steps).")
    if isinstance(exact, Sampler):
        raise UsageError("exact must be a function exact(dW, dt). Leave it out to compare a sampler with itself.")
    if not isinstance(scheme, Sampler):
        return noises
    own: int = scheme.model.noise_dimension
    if scheme.noise != "gaussian":
        raise UsageError("A coupled study drives the sampler with Brownian increments, so leave out its noise=.")
    if noises not in (None, own):
        raise UsageError(f"noises is {noises}, but the sampler's model has {own}. Leave it out.")
    if exact is not None and callable(scheme.x0):
        raise UsageError("exact(dW, dt) cannot know a start that is drawn at random. Fix x0, or leave out exact=.")
    return own if own > 1 else noises


def step_counts(steps: Sequence[int]) -> list[int]:
    counts = [whole_number("Each of steps", n) for n in steps]
    if not counts or any(max(counts) % n for n in counts):
        raise UsageError(f"Each of steps must divide the largest, as in [8, 16, 32, 64], but they are {counts}.")
    return counts
