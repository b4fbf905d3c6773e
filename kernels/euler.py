"""The Euler-Maruyama sampler for any model."""

import math
from collections.abc import Mapping

import numpy as np
import sympy
from numba import types
from numpy.typing import ArrayLike

from esseen.kernels.arguments import Start, positive, starting_points, steps_at, vector, whole_number
from esseen.kernels.codegen import LANE_FUNCTION, LaneFunction
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.formula import Expression
from esseen.kernels.lanes import (
    CUBE,
    INDEX_PAIRS,
    INDICES,
    KEY,
    LANES,
    MATRIX,
    VECTOR,
    Floats,
    Integers,
    Words,
    load,
    new_rows,
    store,
)
from esseen.kernels.model import Model, require_model
from esseen.kernels.noise import DRAWS_PER_COUNTER, fill_noise, law_code, new_bits
from esseen.kernels.philox import draw_key

Scheme = tuple[int, Integers, int, Floats, Floats, float, int, Words, Floats, Integers]
SCHEME = types.Tuple(
    (types.int64, INDEX_PAIRS, types.int64, VECTOR, MATRIX, types.float64, types.int64, KEY, MATRIX, INDICES)
)


class Euler:
    """X' = X + drift dt + diffusion sqrt(dt) U, with coefficients taken at the start of the step.

    Calling it as `sampler(rng, count, times)` gives the state of `count` independent paths at those times, with shape
    (count, len(times)), and a last axis of length d if d > 1. Nothing else is stored: for whole paths, ask for every
    multiple of dt. A path that explodes comes back as inf or NaN.

    Args:
        model: The diffusion.
        dt: The step, which must divide every time asked for.
        theta: The model's parameters, if it has any.
        x0: The start: a point, or `x0(rng, count)` to draw one for each path.
        noise: The law of U, "gaussian", "rademacher" or "student".
    """

    def __init__(
        self,
        model: Model,
        *,
        dt: float,
        theta: ArrayLike | Mapping[str, float] | None = None,
        x0: Start = 0.0,
        noise: str = "gaussian",
    ) -> None:
        self.model = require_model(model)
        self.dt = positive("dt", dt)
        self.theta = model.parameter_values("theta", theta)
        self.x0 = x0 if callable(x0) else vector("x0", x0, model.state)
        # A study may then call it from several threads. A user's own function is not known to allow that.
        self.esseen_thread_safe = not callable(x0)
        self.noise = noise
        self._law = law_code(noise)

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        scheme = self.scheme(rng, count, steps_at(times, self.dt), self.model.coefficients.rows)
        out = np.empty((count, np.size(times), self.model.dimension))
        _sample(self.model.coefficients.function, scheme, out)
        out = np.maximum(out, 0.0) if self.model.positive else out
        return out[..., 0] if self.model.dimension == 1 else out

    def step(self, shocks: Expression, dt: Expression) -> Expression:
        """X' - X as formulas, for a driver that runs a recursion along the path."""
        return self.model.drift * dt + self.model.diffusion * shocks * sympy.sqrt(dt)

    def scheme(self, rng: np.random.Generator, count: int, stops: Integers, rows: int) -> Scheme:
        """All that a driver needs to step these paths, with a lane function that takes so many rows."""
        model, key = self.model, draw_key(rng)
        x0 = starting_points("x0", self.x0, model.state, rng, whole_number("count", count))
        shape = (rows, model.noise_entries, model.noise_dimension)
        values = (model.constant_values, self.theta.reshape(1, -1), self.dt)
        return (*shape, *values, self._law, key, x0, stops)

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        parameters = {name: f"{value:g}" for name, value in zip(self.model.parameters, self.theta, strict=True)}
        scheme = f"Euler, dt = {self.dt:g}, {self.noise.title()} noise"
        return self.model.describe() | parameters | {"scheme": scheme, "x0": describe_start(self.x0)}


def describe_start(start: Start) -> str:
    return "drawn at random" if callable(start) else ", ".join(f"{value:g}" for value in np.ravel(start))


@jitted
def add_euler_step(
    coefficients: Floats, entries: Integers, noise: Floats, first_row: int, dt: float, x: Floats
) -> None:
    """Add drift dt + diffusion sqrt(dt) U to x, where U starts at `first_row` of the noise."""
    dimension, root = x.shape[0], math.sqrt(dt)
    for row in range(dimension):
        for lane in range(LANES):
            x[row, lane] += coefficients[row, lane] * dt
    for entry in range(entries.shape[0]):
        row, draw = entries[entry, 0], first_row + entries[entry, 1]
        for lane in range(LANES):
            x[row, lane] += coefficients[dimension + entry, lane] * root * noise[draw, lane]


@kernel(LANE_FUNCTION, SCHEME, CUBE)
def _sample(evaluate: LaneFunction, scheme: Scheme, out: Floats) -> None:
    rows, entries, noises, constants, parameters, dt, law, key, x0, stops = scheme
    x, theta, coefficients = new_rows(x0.shape[1]), new_rows(parameters.shape[1]), new_rows(rows)
    bits, noise = new_bits(), new_rows(DRAWS_PER_COUNTER * noises)
    load(parameters, 0, theta)
    for first in range(0, x0.shape[0], LANES):
        load(x0, first, x)
        for stop in range(stops.size):
            for step in range(stops[stop - 1] if stop else 0, stops[stop]):
                if step % DRAWS_PER_COUNTER == 0:
                    fill_noise(law, key, first, step * noises, bits, noise)
                evaluate(step * dt, x, theta, constants, coefficients)
                add_euler_step(coefficients, entries, noise, step % DRAWS_PER_COUNTER * noises, dt, x)
            store(x, first, stop, out)
