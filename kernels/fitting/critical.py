"""Simulated critical values for a parameter of the drift, in a series that is too short for the normal law's.

A value of the parameter is tested by fitting the others, and simulating series at the result (a grid bootstrap). Each
simulated series needs no fit of its own: one Gauss-Newton step from the truth gives its t statistic. That statistic has
all but the same law at any short step, so Euler's scheme serves.
"""

import numpy as np

from esseen.kernels.estimate import HIGHEST_LEVEL, LARGEST_SHIFT, normal_reach, normal_score
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats
from esseen.kernels.stacks import transposed

_REPLICATES, _MOST_STEPS = 500, 200
_RIDGE = 1e-14
# Finite, since a quantile is interpolated between two scores.
_FAILED_SCORE = 1e100


class Simulation:
    """Series like one that was fitted at `values`. All share one array of noise, so that their scores vary smoothly."""

    def __init__(self, equation: Equation, steps: Steps, values: Floats, seed: int) -> None:
        self._equation = equation
        self._steps = steps
        count = min(len(steps), _MOST_STEPS)
        self._noise = np.random.default_rng(seed).standard_normal((count, _REPLICATES))
        self._step = steps.lengths.sum() / count
        self._times = steps.times[0] + self._step * np.arange(count)
        # A path that crossed an edge would have no weight. It is held halfway between the edge and the series.
        low, high = equation.domain(steps, values)
        inner = steps.before[(low < steps.before) & (steps.before < high)]
        self._limits = (low + inner.min()) / 2, (high + inner.max()) / 2

    def scores(self, points: list[Floats], index: int, *, at_rest: bool = False) -> list[Floats]:
        """For each row of parameters, the normal scores of one's t statistic in the series that are simulated there.

        Series `at_rest` start at this one's mean, and have no drift there. That leaves the test least to go on.
        """
        equation, centre = self._equation, self._steps.before.mean()
        columns = np.array(points).T[:, :, None]
        noise = np.stack([self._noise if at_rest else self._conditioned(each, index) for each in points], axis=1)
        paths = np.full(noise.shape, centre if at_rest else self._steps.before[0]).clip(*self._limits)
        for i, time in enumerate(self._times[:-1]):
            drift = equation.drift(paths[i], time, *columns)
            if at_rest:
                drift -= equation.drift(centre, time, *columns)
            shock = equation.diffusion(paths[i], time, *columns) * np.sqrt(self._step) * noise[i]
            paths[i + 1] = (paths[i] + self._step * drift + shock).clip(*self._limits)
        place = int(np.count_nonzero(equation.in_drift[:index]))
        return [t_scores(self._slopes(paths[:, i].T, each), noise[:, i].T, place) for i, each in enumerate(points)]

    def _slopes(self, x: Floats, values: Floats) -> Floats:
        """The derivatives of the drift in its parameters, over the diffusion."""
        slopes = self._equation.drift_slopes(x, self._times, values)[..., self._equation.in_drift]
        return slopes / self._equation.diffusion(x, self._times, *values)[..., None]

    def _conditioned(self, values: Floats, index: int) -> Floats:
        """The noise, less its part along the other parameters' slopes, since fitting those leaves the series none."""
        x = np.interp(self._times, self._steps.times, self._steps.before).clip(*self._limits)
        place = int(np.count_nonzero(self._equation.in_drift[:index]))
        others, _ = np.linalg.qr(np.delete(self._slopes(x, values), place, axis=1))
        return np.asarray(self._noise - others @ (others.T @ self._noise))


def critical_value(scores: Floats, level: float) -> float:
    """For the upper tail, and never below the normal law's.

    A failed series, whose score is NaN, counts as beyond all the others. Those are the wildest series, so leaving them
    out would narrow the interval.
    """
    scores = np.nan_to_num(scores, nan=_FAILED_SCORE)
    simulated = min(level, HIGHEST_LEVEL)
    shift = np.quantile(scores, (1 + simulated) / 2) - normal_reach(simulated)
    return normal_reach(level) + float(np.clip(shift, 0, LARGEST_SHIFT))


def t_scores(slopes: Floats, shocks: Floats, index: int) -> Floats:
    """The normal score of one coefficient, from regressing each row of shocks on its slopes. NaN if that diverged."""
    information = transposed(slopes) @ slopes
    sizes = np.sqrt(np.diagonal(information, axis1=1, axis2=2))
    information = information / sizes[:, None] / sizes[:, :, None]
    products = (shocks[:, None] @ slopes)[:, 0] / sizes
    kept = np.isfinite(information).all(axis=(1, 2))
    freedom = shocks.shape[1] - slopes.shape[2]
    # The ridge keeps a series whose slopes are collinear from stopping the rest.
    inverse = np.linalg.inv(information[kept] + _RIDGE * np.eye(slopes.shape[2]))
    steps = (inverse @ products[kept, :, None])[..., 0]
    variance = (np.square(shocks[kept]).sum(axis=1) - (steps * products[kept]).sum(axis=1)) / freedom
    scores = np.full(len(shocks), np.nan)
    scores[kept] = normal_score(steps[:, index] / np.sqrt(variance * inverse[:, index, index]), freedom)
    return np.where(np.isfinite(scores), scores, np.nan)
