"""Runs a recursion in the estimates, given as formulas, along data that were observed."""

from collections.abc import Mapping, Sequence

import numpy as np
from numba import types

from esseen.kernels.codegen import generate, rows_of
from esseen.kernels.compiling import kernel
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import CUBE, LANE_FUNCTION, LANES, MATRIX, VECTOR, Floats, LaneFunction, load, new_rows, store
from esseen.kernels.model import Model
from esseen.kernels.stepping import DT, Riders, increments_of


def recursion(
    model: Model, estimates: Sequence[Expression], changes: Sequence[Expression], values: Mapping[Expression, float]
) -> Riders:
    """estimates += changes, which may use the model's constants as well as these values."""
    return Riders(
        model, estimates, changes, {symbol(name): value for name, value in model.constants.items()} | dict(values)
    )


class Observer:
    """Riders on paths that were observed every dt. An update reads `lag` values after its first."""

    lag = 1

    def __init__(self, riders: Riders, dt: float) -> None:
        model = riders.model
        self._constants = np.array([dt, *riders.constants.values()])
        self._code = generate(
            riders.changes,
            state=rows_of(riders.names),
            inputs=[*model.coordinates, *increments_of(model)],
            constants=[DT, *riders.constants],
            positive=model.clipped,
            add=True,
        )

    def observe(self, first_step: int, paths: Floats, estimates: Floats) -> Floats:
        """The estimates after each step of paths of shape (count, steps + 1, d)."""
        out = np.empty((len(paths), paths.shape[1] - 1, estimates.shape[1]))
        _observe(self._code.function, self._code.rows, self._constants, first_step, paths, estimates, out)
        return out


@kernel(LANE_FUNCTION, types.int64, VECTOR, types.int64, CUBE, MATRIX, CUBE)
def _observe(
    update: LaneFunction, rows: int, constants: Floats, first_step: int, paths: Floats, starts: Floats, out: Floats
) -> None:
    count, dimension, dt = len(paths), paths.shape[2], constants[0]
    estimates, data = new_rows(rows, count), new_rows(2 * dimension, count)
    for first in range(0, count, LANES):
        load(starts, first, estimates)
        for step in range(out.shape[1]):
            for lane in range(min(LANES, count - first)):
                for row in range(dimension):
                    data[row, lane] = paths[first + lane, step, row]
                    data[dimension + row, lane] = paths[first + lane, step + 1, row] - data[row, lane]
            update((first_step + step) * dt, estimates, data, constants, estimates)
            store(estimates, first, step, out)
