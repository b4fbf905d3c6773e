"""Estimates a drift at one value of H. `Likelihood.mle` does so once, and `fit` at each H that it tries."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.estimate import OK, Estimate, Limits, Outcomes, normal_reach
from esseen.kernels.forecast import Forecast
from esseen.kernels.fractional.discretisation import TOO_FAST, Corrected, correct, uncorrected
from esseen.kernels.fractional.drift import Drift
from esseen.kernels.fractional.intervals import Line, reverting_reach
from esseen.kernels.fractional.precision import Precision
from esseen.kernels.fractional.results import estimate_of
from esseen.kernels.fractional.search import AT_A_BOUND, Sums, maximise
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model

# So many stay in the cache on their way through the FFTs.
_VALUES_AT_ONCE = 2**16
# Every second value must leave a path that can be fitted.
FEWEST_TO_CORRECT = 6


@dataclass(frozen=True)
class Solution:
    """For each path, in the parameters of `Estimator.fitted`.

    Attributes:
        outcome: "ok", or why there is no estimate.
        corrected: The estimate.
        euler_variance: The mean square of the innovations at the top of Euler's likelihood.
    """

    outcome: Outcomes
    corrected: Corrected
    euler_variance: Floats


def sums_of(drift: Drift, paths: Floats, dt: float, unit: float, precision: Precision) -> Sums:
    """All that Euler's likelihood needs of the paths in these rows, if the noise of a step has the scale `unit`."""
    n, largest, products = paths.shape[1] - 1, np.zeros(1), []
    at_once = max(_VALUES_AT_ONCE // (n * drift.size), 1)
    for first in Forecast(f"whitening {len(paths):,} paths").over(range(0, len(paths), at_once)):
        columns, largest = drift.columns(paths[first : first + at_once], dt, unit, largest=largest)
        products.append(precision.products(columns))
    return Sums(np.concatenate(products), n)


class Estimator:
    """Of one drift, observed every dt.

    Attributes:
        fitted: The drift that is solved for. A straight line in x is fitted as inflow - speed x, about the path's own
            average, whatever its parameters are. Those are smooth where a level is not, and keep their digits.
    """

    def __init__(self, drift: Drift, dt: float) -> None:
        self._drift = drift
        self._dt = dt
        self._line = Line.of(drift.model)
        self.fitted = Drift(Model("theta1 - theta2*x"), None, 1) if self._line else drift

    def centred(self, paths: Floats) -> Floats:
        """The paths that `solutions` takes."""
        return paths - paths.mean(axis=1, keepdims=True) if self._line else paths

    def solutions(
        self, paths: Floats, hurst: float, precision: Precision, debias: bool
    ) -> Iterator[tuple[slice, Solution]]:
        """A few paths at a time: which they are, and what was found."""
        at_once = max(_VALUES_AT_ONCE // paths.shape[1], 1)
        for first in Forecast(f"fitting {len(paths):,} paths").over(range(0, len(paths), at_once)):
            rows = slice(first, first + at_once)
            with np.errstate(all="ignore"):
                solution = self._solve(paths[rows], hurst, precision, debias)
            yield rows, solution

    def _solve(self, paths: Floats, hurst: float, precision: Precision, debias: bool) -> Solution:
        drift, dt = self.fitted, self._dt
        sums = sums_of(drift, paths, dt, 1.0, precision)
        theta, covariance, outcome = maximise(drift, sums)
        variance = sums.mean_square - 2 * sums.value(drift.weights(theta)) / sums.steps
        if not debias:
            along = drift.along(theta, paths, dt)[:, 0]
            return Solution(outcome, uncorrected(theta, covariance, along, precision), variance)
        found = correct(drift, paths, dt, hurst, theta, precision)
        unsolved = ~np.isfinite(found.theta + found.leftover).all(axis=1)
        outside = ((found.theta < drift.low) | (found.theta > drift.high)).any(axis=1)
        outcome = np.select([outcome != OK, unsolved, outside], [outcome, TOO_FAST, AT_A_BOUND], OK)
        return Solution(outcome, found, variance)

    def estimate(
        self,
        x: ArrayLike,
        paths: Floats,
        theta: Floats,
        covariance: Floats,
        outcome: Outcomes,
        pull: Floats,
        doubt: Floats,
    ) -> Estimate:
        """In the user's parameters and with their intervals, from those of `fitted`.

        `paths` is `x` as rows. `doubt` is the error in the log of a level's standard error, where H is not known.
        """
        drift, line, n = self._drift, self._line, paths.shape[1] - 1
        centre = paths.mean(axis=1)
        with np.errstate(all="ignore"):
            value, spread = line.parameters(theta, covariance, centre) if line else (theta, covariance)
        outside = ((value < drift.low) | (value > drift.high)).any(axis=1)
        outcome = np.where((outcome == OK) & outside, AT_A_BOUND, outcome)

        def limits(level: float) -> Limits:
            if line:
                lower, upper = line.limits(theta, covariance, centre, doubt, n, self._dt, level)
            else:
                reach = reverting_reach(pull, n, level)[:, None] if drift.has_state else normal_reach(level)
                errors = reach * np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
                lower, upper = theta - errors, theta + errors
            return lower.clip(drift.low, drift.high), upper.clip(drift.low, drift.high)

        return estimate_of(value, spread, outcome, x, limits)
