"""The Gaussian quasi-likelihood of a series, from the mean and the variance of each step, and the climb to its top.

With the true moments its maximum is consistent at any step, and the covariance of that is a sandwich (Bollerslev and
Wooldridge 1992). The logs of the variances are weighted by (n - q) / n, so that the noise allows for the q degrees of
freedom that the drift takes.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

Moments = Callable[[Floats], tuple[Floats, Floats]]
"""From rows of parameters to the mean change and the variance of each step, with a column for each row."""

# Of a parameter's standard error when the others are known: the step of a derivative.
_NUDGE = 1e-5
_MOST_TRIES = 200
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-14, 1e-6, 1e12


@dataclass(frozen=True)
class Point:
    """The likelihood at some values of the parameters.

    Attributes:
        deviance: Twice the negative log likelihood, up to a constant. It is infinite outside the formulas' domain.
        scales: The standard error of each parameter if the others were known.
        score: The gradient of the log likelihood, in units of the scales.
        information: Fisher's, in those units.
        is_top: The climb has ended here because nothing is left to gain.
    """

    values: Floats
    deviance: float
    scales: Floats
    score: Floats
    information: Floats
    is_top: bool = False

    def newton_step(self, free: NDArray[np.bool_], damping: float = _LEAST_DAMPING) -> Floats:
        """Towards the top, in units of the scales."""
        step = np.zeros(len(free))
        damped = self.information[free][:, free] + damping * np.eye(int(free.sum()))
        step[free] = np.linalg.solve(damped, self.score[free])
        return step

    def gain(self, free: NDArray[np.bool_]) -> float:
        """What the deviance would lose by that step: its squared length in standard errors."""
        return float(self.score @ self.newton_step(free))


class QuasiLikelihood:
    def __init__(self, moments: Moments, steps: Steps, drift_parameters: int) -> None:
        self.moments = moments
        self._changes = steps.after - steps.before
        self._weight = 1 - drift_parameters / len(steps)

    def at(self, values: Floats, scales: Floats) -> Point:
        """`scales` are those of a point nearby."""
        deviance, shocks, of_mean, of_variance = self._terms(values, scales)
        score = shocks @ of_mean + (shocks**2 - self._weight) @ of_variance / 2
        information = of_mean.T @ of_mean + self._weight / 2 * (of_variance.T @ of_variance)
        if not np.isfinite(deviance + score.sum() + information.sum()):
            return Point(values, math.inf, scales, np.zeros(len(values)), np.eye(len(values)))
        sizes = np.sqrt(np.diag(information))
        # A parameter that has no effect here, as a mean has at speed 0, keeps its scale.
        scales = np.where(sizes > 0, 1 / sizes, scales)
        return Point(values, deviance, scales, score * scales, information * np.outer(scales, scales))

    def climb(self, point: Point, free: NDArray[np.bool_], precision: float) -> Point:
        """Fisher's scoring with Marquardt's damping, until the top is within `precision` standard errors."""
        damping = _LEAST_DAMPING
        for _ in range(_MOST_TRIES):
            if point.deviance == math.inf or damping > _MOST_DAMPING:
                break
            if point.gain(free) < precision**2:
                return replace(point, is_top=True)
            trial = self.at(point.values + point.newton_step(free, damping) * point.scales, point.scales)
            if trial.deviance < point.deviance:
                point, damping = trial, max(damping / 10, _LEAST_DAMPING)
            else:
                damping = max(10 * damping, _FIRST_DAMPING)
        return point

    def standard_errors(self, top: Point) -> tuple[Floats, Floats]:
        """Those for normal steps, and those of the sandwich, which hold for steps of any shape."""
        _, shocks, of_mean, of_variance = self._terms(top.values, top.scales)
        scores = (shocks[:, None] * of_mean + (shocks**2 - self._weight)[:, None] / 2 * of_variance) * top.scales
        inverse = np.linalg.inv(top.information)
        sandwich = inverse @ (scores.T @ scores) @ inverse / self._weight
        return np.sqrt(np.diag(inverse)) * top.scales, np.sqrt(np.diag(sandwich)) * top.scales

    def _terms(self, values: Floats, scales: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The deviance, the standardised shocks, and the slopes of each step's mean over its sd and of log variance."""
        size = np.abs(values)
        nudged = values + np.diag(np.minimum(_NUDGE * scales, np.maximum(size, _NUDGE)) + 1e-11 * size)
        nudges = np.diag(nudged) - values
        means, variances = self.moments(np.vstack([values, nudged]))
        spreads = np.sqrt(variances[:, 0])
        shocks = (self._changes - means[:, 0]) / spreads
        deviance = float(shocks @ shocks + 2 * self._weight * np.log(spreads).sum())
        of_mean = (means.T[1:] - means[:, 0]) / spreads / nudges[:, None]
        of_variance = (variances.T[1:] / variances[:, 0] - 1) / nudges[:, None]
        return deviance, shocks, of_mean.T, of_variance.T
