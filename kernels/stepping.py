"""Steps paths under a scheme, together with whatever rides along them, such as estimates or running sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy
from numba import types

from esseen.kernels import elementary
from esseen.kernels.codegen import LaneCode, generate, rows_of
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.errors import InputError
from esseen.kernels.forecast import DONE, STOP
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import (
    CUBE,
    INDICES,
    KEY,
    LANE_FUNCTION,
    LANES,
    MATRIX,
    VECTOR,
    Floats,
    Integers,
    LaneFunction,
    Words,
    load,
    new_rows,
    store,
)
from esseen.kernels.model import Model
from esseen.kernels.noise import DRAWS_PER_COUNTER, fill_noise
from esseen.kernels.philox import BIT_ROWS
from esseen.kernels.schemes import Scheme
from esseen.kernels.uncounted_arrays import borrowed, keep_alive

DT = sympy.Symbol("<dt>", positive=True)


def _column(prefix: str, length: int) -> Expression:
    """Symbols whose names no formula can spell."""
    return sympy.Matrix([sympy.Symbol(f"<{prefix}{row}>", real=True) for row in range(length)])


def increments_of(model: Model) -> Expression:
    """The symbols for X' - X, as a column."""
    return _column("dx", model.dimension)


def shocks_of(model: Model) -> Expression:
    """The symbols for the draws of one step, as a column."""
    return _column("u", model.noise_dimension)


def change_under(model: Model, scheme: Scheme) -> Expression:
    """X' - X, in the model's names, DT and the draws."""
    change = scheme.change(model, shocks_of(model) * sympy.sqrt(DT), DT)
    if not isinstance(change, sympy.MatrixBase) or change.shape != (model.dimension, 1):
        raise InputError(
            f"The scheme {scheme.name} must give a SymPy column of {model.dimension}, such as "
            f"model.drift*dt + model.diffusion*dW, not {change!r}."
        )
    return change


@dataclass(frozen=True)
class Riders:
    """Values that each step adds `changes` to.

    These are expressions in the riders' `names`, t, DT, the increments, the `constants`, and the state under the names
    of `model`, which need not be the model of the paths.
    """

    model: Model
    names: Sequence[Expression] = ()
    changes: Sequence[Expression] = ()
    constants: Mapping[Expression, float] = field(default_factory=dict)


def step_code(model: Model, step: Expression, riders: Riders) -> LaneCode:
    """One lane function, which adds `step` to the paths and updates the riders in the same pass."""
    # The two models may give one name different meanings, as when theta is both the truth and its estimate.
    own = [*model.coordinates, *map(symbol, [*model.parameters, *model.constants])]
    renamed = list(_column("own", len(own)))
    coordinates, constants = renamed[: model.dimension], renamed[model.dimension :]
    increments = list(increments_of(model))
    return generate(
        [*increments, *riders.changes],
        state=rows_of(coordinates) | rows_of([*riders.model.coordinates, *riders.names]),
        inputs=list(shocks_of(model)),
        constants=[DT, *constants, *riders.constants],
        positive=[*riders.model.clipped, *(renamed[own.index(each)] for each in model.clipped)],
        definitions=dict(zip(increments, step.xreplace(dict(zip(own, renamed, strict=True))), strict=True)),
        add=True,
    )


Job = tuple[int, int, Floats, int, Words, Floats, Floats, Integers]
"""The code's rows, the draws in a step, the constants, the law, the key, the starts of paths and riders, the stops."""

_JOB = types.Tuple((types.int64, types.int64, VECTOR, types.int64, KEY, MATRIX, MATRIX, INDICES))


@jitted
def _fill_powers(first: int, exponent: float, rows: Floats) -> None:
    """Of two rows, the first becomes k^exponent for k from `first` on. A pow() at each step would be slow."""
    # Given bare numbers, Numba would compile log and exp anew for them.
    top, below = len(rows) - 2, len(rows) - 1
    for lane in range(rows.shape[1]):
        rows[top, lane] = first + lane
    elementary.log(rows, top, rows, below)
    for lane in range(rows.shape[1]):
        rows[below, lane] *= exponent
    elementary.exp(rows, below, rows, top)


@kernel(LANE_FUNCTION, _JOB, types.float64, types.int64, CUBE, CUBE, VECTOR, INDICES)
def advance(
    evaluate: LaneFunction,
    job: Job,
    decay: float,
    burn_in: int,
    paths: Floats,
    riders: Floats,
    elapsed: Floats,
    status: Integers,
) -> None:
    """Step k has length DT k^-decay. The riders, and the time that has elapsed, start afresh after `burn_in` steps.

    `status` is that of `run_watched`, in steps of one block of lanes.
    """
    rows, noises, first_constants, law, key, x0, starts, stops = job
    count, dt = len(x0), first_constants[0]
    # One array, so that a pass reads and writes all its rows at the same place in a page. Otherwise the processor takes
    # some loads to depend on the stores just before them.
    owned = first_constants.copy(), new_rows(2, LANES), new_rows(rows + BIT_ROWS + DRAWS_PER_COUNTER * noises, count)
    (constants, decays, lanes), key = borrowed((owned, key))
    state, bits, noise = lanes[:rows], lanes[rows : rows + BIT_ROWS].view(np.uint64), lanes[rows + BIT_ROWS :]
    carried = state[x0.shape[1] :]
    for first in range(0, count, LANES):
        load(x0, first, state)
        load(starts, first, carried)
        time = 0.0
        for stop in range(stops.size):
            for step in range(stops[stop - 1] if stop else 0, stops[stop]):
                if step % DRAWS_PER_COUNTER == 0:
                    if status[STOP]:
                        return
                    status[DONE] = first // LANES * stops[-1] + step
                    fill_noise(law, key, first, step * noises, bits, noise, 0)
                if step == burn_in:
                    load(starts, first, carried)
                    time = 0.0
                if decay:
                    if step % LANES == 0:
                        _fill_powers(step + 1, -decay, decays)
                    constants[0] = dt * decays[0, step % LANES]
                time += constants[0]
                evaluate(step * dt, state, noise[step % DRAWS_PER_COUNTER * noises :], constants, state)
            store(state, first, stop, paths)
            store(carried, first, stop, riders)
            elapsed[stop] = time
    keep_alive(owned)


@kernel(LANE_FUNCTION, types.int64, VECTOR, CUBE, CUBE)
def follow(evaluate: LaneFunction, rows: int, constants: Floats, increments: Floats, states: Floats) -> None:
    """Move states of shape (count, 1, d) by steps of length DT, under given increments of shape (count, steps, q)."""
    count, steps, noises = increments.shape
    state, shocks, dt = new_rows(rows, count), new_rows(noises, count), constants[0]
    starts, scale = states.reshape((count, states.shape[2])), 1 / np.sqrt(dt)
    for first in range(0, count, LANES):
        load(starts, first, state)
        for step in range(steps):
            for lane in range(min(LANES, count - first)):
                for row in range(noises):
                    shocks[row, lane] = scale * increments[first + lane, step, row]
            evaluate(step * dt, state, shocks, constants, state)
        store(state, first, 0, states)
