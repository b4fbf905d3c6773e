"""The mean and the variance of each step of a diffusion whose formulas depend on time.

They follow mean' = E b(X, t) and variance' = 2 Cov(b(X, t), X) + E s(X, t)^2, by Runge and Kutta's method. The
expectations take b and s^2 as parabolas through three points about the mean, and X as symmetric. That is exact for a
drift that is linear in x, with s^2 at most quadratic, at any step. Otherwise its relative error is of order dt^2.
"""

import math

import numpy as np

from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

# The speed times the length of one stage.
_LONGEST_STAGE = 0.25
_MOST_STAGES = 64


class ClosureMoments:
    """The moments of these steps, for parameters `near` the given ones. Each `refinement` doubles the stages."""

    def __init__(
        self, equation: Equation, steps: Steps, near: Floats, refinement: int = 0, time: float | None = None
    ) -> None:
        """The formulas are held at `time`, if that is given."""
        self._equation = equation
        self._steps = steps
        self._time = time
        self._low, self._high = equation.domain(steps, near)
        self._narrowest = 1e-3 * float(np.std(steps.after - steps.before))
        stages = np.ceil(abs(equation.speed(steps, near)) * steps.lengths / _LONGEST_STAGE).clip(1, _MOST_STAGES)
        # In powers of two, so that a few long gaps cost little.
        self._stages = 2 ** (np.ceil(np.log2(stages)).astype(int) + refinement)

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean change and the variance, with a row for each step and a column for each row of parameters."""
        moments = np.empty((2, len(points), len(self._steps)))
        for stages in np.unique(self._stages).tolist():
            places = np.flatnonzero(self._stages == stages)
            for piece in np.array_split(places, math.ceil(len(places) / 4096)):
                moments[:, :, piece] = self._integrated(self._steps.take(piece), stages, points)
        return moments[0].T, moments[1].T

    def _integrated(self, steps: Steps, stages: int, points: Floats) -> Floats:
        moments = np.zeros((2, len(points), len(steps)))
        length = steps.lengths / stages
        for stage in range(stages):
            start = steps.times + stage * length
            first = self._rates(steps.before, moments, start, points)
            second = self._rates(steps.before, moments + length / 2 * first, start + length / 2, points)
            third = self._rates(steps.before, moments + length / 2 * second, start + length / 2, points)
            # Just short of the end, so that a formula which jumps there counts in the next step.
            fourth = self._rates(steps.before, moments + length * third, start + length * (1 - 1e-6), points)
            moments += length / 6 * (first + 2 * second + 2 * third + fourth)
        return moments

    def _rates(self, before: Floats, moments: Floats, times: Floats, points: Floats) -> Floats:
        mean, variance = before + moments[0], moments[1]
        reach = np.sqrt(3 * np.abs(variance) + self._narrowest**2).clip(max=(self._high - self._low) / 2)
        centre = mean.clip(self._low + reach, self._high - reach)
        x = np.stack([centre - reach, centre, centre + reach]).clip(self._low, self._high)
        arguments = x, times if self._time is None else self._time, *points.T[:, :, None]
        offset = (mean - centre) / reach
        square = offset**2 + variance / reach**2

        def expected(values: Floats) -> tuple[Floats, Floats]:
            """The means of the parabola through these three values, and of its slope."""
            slope = (values[2] - values[0]) / 2
            curvature = values[0] + values[2] - 2 * values[1]
            return values[1] + slope * offset + curvature / 2 * square, (slope + curvature * offset) / reach

        drift, drift_slope = expected(self._equation.drift(*arguments))
        diffusion = self._equation.diffusion(*arguments)
        noise, _ = expected(np.where(diffusion[1] >= 0, np.square(diffusion), np.nan))
        return np.stack([drift, 2 * drift_slope * variance + noise])
