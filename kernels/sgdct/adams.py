"""The update for observed data, which integrates the drift over a step by the Adams-Moulton rule.

Given X_0, the mean of X_1 - X_0 is the integral over the step of the mean of f(X_s). That mean is known at the times of
the observations, since f(X_j) estimates it without bias. So with the weights of the cubic through four of them,

    estimate += alpha psi(X_0)^T (X_1 - X_0 - dt (9 f(X_0) + 19 f(X_1) - 5 f(X_2) + f(X_3)) / 24)

has a limit that is off by order dt^4. It needs no derivative in x, and holds whatever the diffusion is.

The rule's error on a mean that decays as exp(-lambda s) is at most 3/8 of that mean's fourth difference, at any
lambda, and so on any mixture of such decays. That covers a kink or a jump in f, where the order is lower.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from numba import types

from esseen.kernels.codegen import generate, rows_of
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import CUBE, LANE_FUNCTION, VECTOR, Floats, LaneFunction, new_rows
from esseen.kernels.model import Model
from esseen.kernels.sgdct.uncertainty import carry, new_errors, watch
from esseen.kernels.sgdct.updates import NoiseLevel
from esseen.kernels.stepping import DT, increments_of

_WEIGHTS = np.array([9.0, 19.0, -5.0, 1.0, 0.0]) / 24
_REMAINDER = np.array([1.0, -4.0, 6.0, -4.0, 1.0]) * 3 / 8
_WINDOW = len(_WEIGHTS)
_TIME, _ORIGIN = sympy.symbols("<time> <origin>", real=True)


@dataclass(frozen=True)
class Equations:
    """What the update solves: the gains at X_0 times the residuals, weighted over the window, have mean 0.

    Attributes:
        estimates: The symbols of the parameters, and last that of the noise level, if it is learnt.
        rate, psi: The drift's learning rate, and its directions with a row for each coordinate.
        values: Of the symbols in the learning rates.
    """

    model: Model
    estimates: Sequence[Expression]
    rate: Expression
    psi: Expression
    level: NoiseLevel | None
    values: Mapping[Expression, float]

    def residuals(self) -> Expression:
        """The change in X, and for the noise level that in (X - X_0)^2, less dt times its drift at a point."""
        model = self.model
        residuals = increments_of(model) - model.drift * DT
        if self.level is None:
            return residuals
        drift = 2 * (model.coordinates[0] - _ORIGIN) * model.drift[0] + self.level.q * self.level.shape
        return sympy.Matrix([residuals, increments_of(model)[0] ** 2 - drift * DT])

    def gains(self) -> Expression:
        """A row for each residual, and a column for each estimate."""
        if self.level is None:
            return self.rate * self.psi
        return sympy.diag(self.rate * self.psi, self.level.rate / self.level.shape)

    def rates(self) -> list[Expression]:
        """The learning rate of each estimate."""
        return [self.rate] * len(self.model.parameters) + ([self.level.rate] if self.level else [])


class Adams:
    """Runs the update on paths that were observed every dt. An update reads `lag` values after its first.

    Attributes:
        errors: For each path, what `uncertainty` keeps of the estimate's error.
    """

    lag = _WINDOW - 1

    def __init__(self, equations: Equations, dt: float) -> None:
        model = equations.model
        constants = {symbol(name): value for name, value in model.constants.items()} | dict(equations.values)
        residuals = equations.residuals()
        formulas = [*residuals, *residuals.jacobian(equations.estimates), *equations.gains(), *equations.rates()]
        self._residuals = len(residuals)
        self._constants = np.array([dt, *constants.values()])
        self._code = generate(
            [formula.xreplace({symbol("t"): _TIME}) for formula in formulas],
            state=rows_of(equations.estimates),
            inputs=[*model.coordinates, *increments_of(model), _TIME, _ORIGIN],
            constants=[DT, *constants],
            positive=model.clipped,
        )
        self.errors = np.empty((0, 0, 0))

    def observe(self, first_step: int, paths: Floats, estimates: Floats) -> Floats:
        """The estimates after each update, on paths of shape (count, updates + lag, d)."""
        if not first_step:
            self.errors = new_errors(*estimates.shape)
        code = self._code
        out = np.empty((len(paths), paths.shape[1] - self.lag, estimates.shape[1]))
        out[:, 0] = estimates
        _observe(code.function, code.rows, self._residuals, self._constants, first_step, paths, self.errors, out)
        return out


@jitted
def _weighted(weights: Floats, values: Floats, row: int) -> float:
    total = 0.0
    for lane in range(_WINDOW):
        total += weights[lane] * values[row, lane]
    return total


@jitted
def _combine(values: Floats, residuals: int, kick: Floats, remainder: Floats, pull: Floats) -> None:
    """From the residuals, their slopes and the gains: the update, the limit on its error, and its Jacobian."""
    size = len(kick)
    kick[:] = 0.0
    remainder[:] = 0.0
    pull[:] = 0.0
    for row in range(residuals):
        slopes = residuals + row * size
        gains = slopes + residuals * size
        residual = _weighted(_WEIGHTS, values, row)
        left_out = _weighted(_REMAINDER, values, row)
        for j in range(size):
            kick[j] += values[gains + j, 0] * residual
            remainder[j] += values[gains + j, 0] * left_out
            slope = _weighted(_WEIGHTS, values, slopes + j)
            for i in range(size):
                pull[i, j] += values[gains + i, 0] * slope


@kernel(LANE_FUNCTION, types.int64, types.int64, VECTOR, types.int64, CUBE, CUBE, CUBE)
def _observe(
    evaluate: LaneFunction,
    rows: int,
    residuals: int,
    constants: Floats,
    first_step: int,
    paths: Floats,
    errors: Floats,
    out: Floats,
) -> None:
    """Each lane holds one point of the window. `out` arrives with the starting estimates in place of its first."""
    dimension = paths.shape[2]
    size = out.shape[2]
    estimates = new_rows(size, _WINDOW)
    data = new_rows(2 * dimension + 2, _WINDOW)
    values = new_rows(rows, _WINDOW)
    first_rate = residuals * (1 + 2 * size)
    rates = np.zeros(size)
    kick = np.zeros(size)
    remainder = np.zeros(size)
    pull = np.zeros((size, size))
    feedback = np.zeros(size)
    scratch = np.zeros(errors.shape[1:])
    for path in range(len(paths)):
        for step in range(out.shape[1]):
            before = max(step - 1, 0)
            for lane in range(_WINDOW):
                for i in range(size):
                    estimates[i, lane] = out[path, before, i]
                for i in range(dimension):
                    data[i, lane] = paths[path, step + lane, i]
                    data[dimension + i, lane] = paths[path, step + 1, i] - paths[path, step, i]
                data[2 * dimension, lane] = (first_step + step + lane) * constants[0]
                data[2 * dimension + 1, lane] = paths[path, step, 0]
            evaluate(0.0, estimates, data, constants, values)
            _combine(values, residuals, kick, remainder, pull)
            for i in range(size):
                out[path, step, i] = estimates[i, 0] + kick[i]
                rates[i] = values[first_rate + i, 0]
            watch(errors[path], first_step + step, rates, kick, remainder, pull, feedback)
            carry(errors[path], kick, remainder, pull, scratch)
