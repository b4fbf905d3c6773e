"""Runs a recursion in the estimates, given as formulas, along data that are simulated on the way or were observed."""

from collections.abc import Sequence

import numpy as np
import sympy
from numba import types
from numpy.typing import ArrayLike

from esseen.kernels.arguments import starting_points, steps_at, whole_number
from esseen.kernels.codegen import LANE_FUNCTION, LaneFunction, generate
from esseen.kernels.compiling import kernel
from esseen.kernels.euler import Euler
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import (
    CUBE,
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
from esseen.kernels.model import Model
from esseen.kernels.noise import DRAWS_PER_COUNTER, fill_noise, law_code, new_bits
from esseen.kernels.philox import draw_key

DT = sympy.Symbol("<dt>", positive=True)


def increments_of(model: Model) -> Expression:
    """The symbols for X' - X, as a column. No formula can spell their names."""
    return sympy.Matrix([sympy.Symbol(f"<d{name}>", real=True) for name in model.state])


class Recursion:
    """estimates' = `next_values`, expressions in the model's state and constants, t, DT and the increments."""

    def __init__(
        self,
        model: Model,
        estimates: Sequence[Expression],
        next_values: Sequence[Expression],
        values: dict[Expression, float],
    ) -> None:
        values = {symbol(name): value for name, value in model.constants.items()} | values
        rows = [*estimates, *increments_of(model)]
        self.code = generate(next_values, symbol("t"), model.coordinates, rows, list(values), model.positive)
        self.constants, self.dt = np.array(list(values.values()), dtype=np.float64), values[DT]

    def observe(self, first_step: int, paths: Floats, estimates: Floats) -> Floats:
        """The estimates after each step of paths of shape (count, steps + 1, d)."""
        out = np.empty((len(paths), paths.shape[1] - 1, estimates.shape[1]))
        _observe(self.code.function, self.code.rows, self.constants, self.dt, first_step, paths, estimates, out)
        return out


class Simulation:
    """A recursion on the paths of a sampler."""

    def __init__(self, data: Euler, recursion: Recursion) -> None:
        self.data, self.recursion, model = data, recursion, data.model
        shocks = sympy.Matrix([sympy.Symbol(f"<u{j}>", real=True) for j in range(model.noise_dimension)])
        values = dict(zip(model.parameters, data.theta, strict=True)) | model.constants
        names = [*map(symbol, values), DT]
        self._code = generate(
            list(data.step(shocks, DT)), symbol("t"), model.coordinates, list(shocks), names, model.positive
        )
        self._constants = np.array([*values.values(), data.dt])

    def draw_key_and_starts(self, rng: np.random.Generator, count: int) -> tuple[Words, Floats]:
        """In the order in which the sampler draws them, so that both see the same paths."""
        return draw_key(rng), starting_points(
            "x0", self.data.x0, self.data.model.state, rng, whole_number("count", count)
        )

    def run(self, key: Words, x0: Floats, starts: Floats, times: ArrayLike) -> tuple[Floats, Floats]:
        """The estimates and the states, each of shape (count, len(times), its width)."""
        data, recursion, stops = self.data, self.recursion, steps_at(times, self.data.dt)
        out, states = (np.empty((len(x0), len(stops), each.shape[1])) for each in (starts, x0))
        source = (
            self._code.rows,
            data.model.noise_dimension,
            self._constants,
            data.dt,
            law_code(data.noise),
            key,
            x0,
            stops,
        )
        _simulate(
            self._code.function,
            source,
            recursion.code.function,
            recursion.code.rows,
            recursion.constants,
            starts,
            out,
            states,
        )
        return out, states


_Source = tuple[int, int, Floats, float, int, Words, Floats, Integers]
_SOURCE = types.Tuple((types.int64, types.int64, VECTOR, types.float64, types.int64, KEY, MATRIX, INDICES))


@kernel(LANE_FUNCTION, _SOURCE, LANE_FUNCTION, types.int64, VECTOR, MATRIX, CUBE, CUBE)
def _simulate(
    move: LaneFunction,
    source: _Source,
    update: LaneFunction,
    rows: int,
    constants: Floats,
    starts: Floats,
    out: Floats,
    states: Floats,
) -> None:
    move_rows, noises, move_constants, dt, law, key, x0, stops = source
    dimension, unknowns = x0.shape[1], starts.shape[1]
    # The sampler writes its increments just below the estimates, where the update reads both.
    x, both, updated = new_rows(dimension), new_rows(unknowns + move_rows), new_rows(rows)
    estimates, dx = both[:unknowns], both[unknowns:]
    bits, noise = new_bits(), new_rows(DRAWS_PER_COUNTER * noises)
    for first in range(0, x0.shape[0], LANES):
        load(x0, first, x)
        load(starts, first, estimates)
        for stop in range(stops.size):
            for step in range(stops[stop - 1] if stop else 0, stops[stop]):
                if step % DRAWS_PER_COUNTER == 0:
                    fill_noise(law, key, first, step * noises, bits, noise)
                move(step * dt, x, noise[step % DRAWS_PER_COUNTER * noises :], move_constants, dx)
                update(step * dt, x, both, constants, updated)
                for row in range(unknowns):
                    for lane in range(LANES):
                        estimates[row, lane] = updated[row, lane]
                for row in range(dimension):
                    for lane in range(LANES):
                        x[row, lane] += dx[row, lane]
            store(estimates, first, stop, out)
            store(x, first, stop, states)


@kernel(LANE_FUNCTION, types.int64, VECTOR, types.float64, types.int64, CUBE, MATRIX, CUBE)
def _observe(
    update: LaneFunction,
    rows: int,
    constants: Floats,
    dt: float,
    first_step: int,
    paths: Floats,
    starts: Floats,
    out: Floats,
) -> None:
    dimension, unknowns = paths.shape[2], starts.shape[1]
    x, both, updated = new_rows(dimension), new_rows(unknowns + dimension), new_rows(rows)
    for first in range(0, len(paths), LANES):
        load(starts, first, both[:unknowns])
        for step in range(out.shape[1]):
            for lane in range(min(LANES, len(paths) - first)):
                for row in range(dimension):
                    x[row, lane] = paths[first + lane, step, row]
                    both[unknowns + row, lane] = paths[first + lane, step + 1, row] - x[row, lane]
            update((first_step + step) * dt, x, both, constants, updated)
            store(updated, first, step, out)
            for lane in range(min(LANES, len(paths) - first)):
                for row in range(unknowns):
                    both[row, lane] = updated[row, lane]
