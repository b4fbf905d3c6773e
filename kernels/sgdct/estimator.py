"""The SGDCT estimator of drift parameters, run on paths that it simulates as it goes."""

from collections.abc import Mapping

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from esseen.kernels.arguments import Start, positive, starting_points, steps_at
from esseen.kernels.codegen import LANE_FUNCTION, LaneCode, LaneFunction
from esseen.kernels.compiling import kernel
from esseen.kernels.errors import InputError
from esseen.kernels.euler import SCHEME, Euler, Scheme, add_euler_step, describe_start
from esseen.kernels.formula import symbol
from esseen.kernels.lanes import CUBE, LANES, MATRIX, Floats, load, new_rows, store
from esseen.kernels.model import Model
from esseen.kernels.noise import DRAWS_PER_COUNTER, fill_noise, new_bits


class SGDCT:
    """Stochastic gradient descent in continuous time (Bishwal, equation (3.2)), by Euler steps on Euler data:

        estimate += alpha(t) grad f^T (sigma sigma^T)^-1 (X' - X - f dt),    alpha(t) = c_alpha / (c_0 + t),

    where the drift f, its gradient in the parameters and the diffusion sigma are taken at (t, X, estimate). With H the
    curvature of the mean loss at the truth, the error is of order t^(-1/2) when c_alpha H > 1/2. The recursion is
    stable while alpha(0) dt (grad f / sigma)^2 < 2 on the states that are visited.

    Calling it as `estimator(rng, count, times)` gives the estimates of `count` independent runs at those times, with
    shape (count, len(times)), and a last axis for the parameters if there are several. No path is stored. The data are
    those that `Euler` draws from a generator in the same state.

    Args:
        model: The diffusion, which both makes the data and is fitted.
        theta: The true parameters.
        theta0: The first estimate: a point, or `theta0(rng, count)` to draw one for each run.
        c_alpha, c_0: The constants of the learning rate.
        dt, x0, noise: As for `Euler`.
    """

    def __init__(
        self,
        model: Model,
        *,
        theta: ArrayLike | Mapping[str, float],
        theta0: Start | Mapping[str, float],
        c_alpha: float,
        c_0: float,
        dt: float,
        x0: Start = 0.0,
        noise: str = "gaussian",
    ) -> None:
        if isinstance(model, Model) and not model.parameters:
            raise InputError("The model has no parameter to estimate. Use theta in the drift, or give parameters=.")
        self.data = Euler(model, dt=dt, theta=theta, x0=x0, noise=noise)
        self.theta0 = theta0 if callable(theta0) else model.parameter_values("theta0", theta0)
        self.c_alpha = positive("c_alpha", c_alpha)
        self.c_0 = positive("c_0", c_0)
        self._terms = _descent_terms(model)

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        model = self.data.model
        scheme = self.data.scheme(rng, count, steps_at(times, self.data.dt), model.coefficients.rows)
        starts = starting_points("theta0", self.theta0, model.parameters, rng, count)
        out = np.empty((count, np.size(times), len(model.parameters)))
        terms = self._terms
        _descend(model.coefficients.function, scheme, terms.function, terms.rows, starts, self.c_alpha, self.c_0, out)
        return out[..., 0] if len(model.parameters) == 1 else out

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        learning_rate = rf"\(\alpha_t = {self.c_alpha:g} / ({self.c_0:g} + t)\)"
        return self.data.describe() | {"learning rate": learning_rate, "first estimate": describe_start(self.theta0)}


def _descent_terms(model: Model) -> LaneCode:
    """Evaluates the d drifts, then d rows of (sigma sigma^T)^-1 df/dtheta for each parameter."""
    gradient = model.drift.jacobian([symbol(name) for name in model.parameters])
    for column, name in enumerate(model.parameters):
        if all(entry == 0 for entry in gradient.col(column)):
            raise InputError(f"The drift does not depend on {name}, so SGDCT cannot learn it. Move it to constants=.")
    try:
        weighted = (model.diffusion * model.diffusion.T).LUsolve(gradient)
    except ValueError:
        raise InputError("SGDCT needs noise in every direction, but this diffusion matrix is singular.") from None
    return model.lane_code([*model.drift, *weighted.T])


@kernel(LANE_FUNCTION, SCHEME, LANE_FUNCTION, types.int64, MATRIX, types.float64, types.float64, CUBE)
def _descend(
    evaluate: LaneFunction,
    scheme: Scheme,
    evaluate_terms: LaneFunction,
    term_rows: int,
    starts: Floats,
    c_alpha: float,
    c_0: float,
    out: Floats,
) -> None:
    rows, entries, noises, constants, parameters, dt, law, key, x0, stops = scheme
    dimension, unknowns = x0.shape[1], starts.shape[1]
    x, dx, truth, estimate = new_rows(dimension), new_rows(dimension), new_rows(unknowns), new_rows(unknowns)
    coefficients, terms = new_rows(rows), new_rows(term_rows)
    bits, noise = new_bits(), new_rows(DRAWS_PER_COUNTER * noises)
    load(parameters, 0, truth)
    for first in range(0, x0.shape[0], LANES):
        load(x0, first, x)
        load(starts, first, estimate)
        for stop in range(stops.size):
            for step in range(stops[stop - 1] if stop else 0, stops[stop]):
                if step % DRAWS_PER_COUNTER == 0:
                    fill_noise(law, key, first, step * noises, bits, noise)
                t = step * dt
                evaluate(t, x, truth, constants, coefficients)
                evaluate_terms(t, x, estimate, constants, terms)
                add_euler_step(coefficients, entries, noise, step % DRAWS_PER_COUNTER * noises, dt, dx)
                alpha = c_alpha / (c_0 + t)
                for row in range(dimension):
                    for unknown in range(unknowns):
                        direction = dimension * (1 + unknown) + row
                        for lane in range(LANES):
                            surprise = dx[row, lane] - terms[row, lane] * dt
                            estimate[unknown, lane] += alpha * terms[direction, lane] * surprise
                    for lane in range(LANES):
                        x[row, lane] += dx[row, lane]
                        dx[row, lane] = 0.0
            store(estimate, first, stop, out)
