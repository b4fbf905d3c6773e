"""Runs an SDE scheme at several step counts on one Brownian path, for measuring its order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats, whole_number
from esseen.errors import UsageError

Scheme = Callable[[Floats, float], ArrayLike]


@dataclass(frozen=True)
class CoupledErrors:
    """A batched subject: the scheme less the exact solution, or less itself at half the step, on the same noise."""

    scheme: Scheme
    exact: Scheme | None
    horizon: float
    noises: int | None

    def __call__(self, rng: np.random.Generator, count: int, steps: Sequence[int]) -> Floats:
        finest = max(steps) * (2 if self.exact is None else 1)
        extra_axis = () if self.noises is None else (self.noises,)
        increments = rng.normal(scale=math.sqrt(self.horizon / finest), size=(count, finest, *extra_axis))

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
            ends = {n: run(self.scheme, n) for n in sorted({*steps, *(2 * n for n in steps)})}
            return np.stack([ends[n] - ends[2 * n] for n in steps], axis=1)
        reference = run(self.exact, finest)
        return np.stack([run(self.scheme, n) - reference for n in steps], axis=1)


def step_counts(steps: Sequence[int]) -> list[int]:
    counts = [whole_number("Each of steps", n) for n in steps]
    if not counts or any(max(counts) % n for n in counts):
        raise UsageError(f"Each of steps must divide the largest, as in [8, 16, 32, 64], but they are {counts}.")
    return counts
