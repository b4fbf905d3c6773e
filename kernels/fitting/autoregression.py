"""Estimates and intervals for a diffusion with the drift inflow - speed x, from the autoregression that it follows.

The root is exp(-speed dt). At the true values, two scores are independent and standard normal: that of the simulated
test of the root, and that of the mean shock. The interval of any function of inflow and speed is its range where their
squares add up to at most the chi-square quantile with one degree of freedom, as for a profile likelihood.
"""

from collections.abc import Callable

import numpy as np
from scipy import signal, special

from esseen.kernels.errors import InputError
from esseen.kernels.estimate import Estimate, student_score
from esseen.kernels.fitting.estimates import noise_scale
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats
from esseen.kernels.root_test import accepted, root_score

_REWEIGHTINGS, _FOR_GAPS = 4, 8
_SMALLEST_ROOT = 0.01


def _step_variance(
    x: Floats, dt: Floats | float, inflow: Floats | float, speed: Floats | float, square_root: bool
) -> Floats:
    """The variance of the value dt after x, for sigma = 1."""
    root, span = np.exp(-speed * dt), dt * special.exprel(-speed * dt)
    shape = x * root + np.maximum(inflow, 0) * span / 2 if square_root else (1 + root) / 2 + 0 * x
    return np.asarray(shape * span)


def _step_mean(x: Floats | float, dt: Floats | float, inflow: Floats | float, speed: Floats | float) -> Floats:
    return np.asarray(x * np.exp(-speed * dt) + inflow * dt * special.exprel(-speed * dt))


def errors_of(steps: Steps, inflow: float, speed: float, sigma: float, square_root: bool) -> tuple[Floats, Floats]:
    """Each step's error of prediction, and its variance."""
    variances = sigma**2 * _step_variance(steps.before, steps.lengths, inflow, speed, square_root)
    return steps.after - _step_mean(steps.before, steps.lengths, inflow, speed), variances


def gaussian_paths(
    rng: np.random.Generator, count: int, like: Floats, dt: float, inflow: float, speed: float, sigma: float
) -> Floats:
    """Exact, at a speed of any sign, with the length and the start of `like`."""
    spread = sigma * np.sqrt(_step_variance(like[:1], dt, inflow, speed, square_root=False))
    paths = rng.normal(_step_mean(0, dt, inflow, speed), spread, (count, len(like)))
    paths[:, 0] = like[0]
    return np.asarray(signal.lfilter([1], [1, -np.exp(-speed * dt)], paths))


class Autoregression:
    """Of the series in each row. Its figures are columns, so that they broadcast over candidate roots.

    With `square_root` the noise is sigma sqrt(x), and the least squares are weighted by the variance of each step.
    """

    def __init__(self, x: Floats, dt: float, level: float, seed: int, *, square_root: bool = False) -> None:
        self._steps = steps = Steps.of(x, dt)
        self._dt = dt
        self._level = level
        self._seed = seed
        self._square_root = square_root
        self._n = len(steps)
        self._gaps = np.flatnonzero(steps.lengths > dt)
        with np.errstate(all="ignore"):
            # At first a value of 0 gets the weight of a small one.
            variances = steps.before + steps.before.mean(axis=1, keepdims=True) / 100 if square_root else 1.0
            self._regress(steps.before, steps.after, np.ones_like(steps.before) / variances)
            for _ in range(_FOR_GAPS if len(self._gaps) else _REWEIGHTINGS * square_root):
                self._regress(*self._as_single_steps())
            self._outline = self._region()
        if len(x) == 1 and square_root and (lowest := np.nanmin(x)) < 0:
            raise InputError(
                f"A diffusion in sqrt(x) needs values from 0 up, and value number {np.nanargmin(x) + 1} is {lowest:g}. "
                "Use a constant diffusion, as ou does."
            )
        if len(x) == 1 and self.root[0, 0] <= 0:
            raise InputError(
                "Successive values are not positively correlated, so any reversion is too fast for this step. "
                "Sample more often, or try --model fgn."
            )

    def _variances(self, inflow: Floats, speed: Floats) -> Floats:
        """The variance of each step, for sigma = 1. Even from 0 there is some, since the series has left it."""
        steps = self._steps
        least = np.where(steps.before == 0, np.mean(steps.before, axis=1, keepdims=True) / self._n / self._dt, 0)
        return _step_variance(steps.before, steps.lengths, np.maximum(inflow, least), speed, self._square_root)

    def _as_single_steps(self) -> tuple[Floats, Floats, Floats]:
        """The values before and after each step, and its weight, at the fit so far.

        A longer step is replaced by the single one that moves the least squares alike (a step of Gauss and Newton).
        """
        root = self.root.clip(_SMALLEST_ROOT)
        weights = 1 / self._variances(*self._drift(root, self._end))
        if not len(self._gaps):
            return self._steps.before, self._steps.after, weights
        gaps, nudge = self._steps.take(self._gaps), 1e-6

        def expected(root: Floats, end: Floats) -> Floats:
            return _step_mean(gaps.before, gaps.lengths, *self._drift(root, end))

        # The slopes of the expected value in the end, and in the root.
        gain = (expected(root, self._end + self._spread) - expected(root, self._end)) / self._spread
        lever = (expected(root + nudge, self._end) - expected(root - nudge, self._end)) / (2 * nudge * gain)
        before, after = self._steps.before.copy(), self._steps.after.copy()
        before[:, self._gaps] = self._centre + lever
        after[:, self._gaps] = self._end + root * lever + (gaps.after - expected(root, self._end)) / gain
        weights[:, self._gaps] *= gain**2
        return before, after, weights

    def _regress(self, before: Floats, after: Floats, weights: Floats) -> None:
        weights = weights / weights.sum(axis=1, keepdims=True)
        self._centre, self._end = ((weights * each).sum(axis=1, keepdims=True) for each in (before, after))
        before, after = before - self._centre, after - self._end
        self._spread = np.sqrt((weights * before**2).sum(axis=1, keepdims=True))
        self.root = (weights * before * after).sum(axis=1, keepdims=True) / self._spread**2
        self._end_se = np.sqrt((weights * (after - self.root * before) ** 2).sum(axis=1, keepdims=True) / (self._n - 2))
        self.root_se = self._end_se / self._spread

    def _shock_se(self, t: Floats) -> Floats:
        """Of the mean shock, at the root with this t statistic."""
        return np.asarray(self._end_se * np.sqrt((self._n - 2 + t**2) / (self._n - 1)))

    def _score(self, t: Floats) -> Floats:
        root, start = self.root - t * self.root_se, self._steps.before[:, :1]
        push = (self._end + root * (start - self._centre) - start) / self._shock_se(t)
        return root_score(t, root, push, self._n, self._level, self._seed)

    def _region(self) -> tuple[Floats, Floats]:
        """Points around the confidence region: roots, and the expected values one step after the centre."""
        t, room = accepted(self._score, self._n, self._level)
        room = student_score(room, self._n - 1) * self._shock_se(t)
        return np.tile(self.root - t * self.root_se, 2), self._end + np.hstack([-room, room])

    def _drift(self, root: Floats, end: Floats) -> tuple[Floats, Floats]:
        """Inflow and speed. A root of 0 or less stands for a speed without bound."""
        root = root.clip(np.finfo(float).tiny)
        speed = -np.log(root) / self._dt
        return (end - root * self._centre) / (self._dt * special.exprel(-speed * self._dt)), speed

    def estimate(self, function: Callable[[Floats, Floats], Floats], *, pole: bool = False) -> Estimate:
        """Of function(inflow, speed). With a `pole` at speed 0, it has no limits unless that speed is ruled out."""
        roots, ends = self._outline
        with np.errstate(all="ignore"):

            def moved(root: float, end: float) -> Floats:
                return function(*self._drift(self.root + root * self.root_se, self._end + end * self._end_se))

            step = 1e-4
            se = np.hypot(moved(step, 0) - moved(-step, 0), moved(0, step) - moved(0, -step)) / (2 * step)
            inflows, speeds = self._drift(roots, ends)
            value, values = moved(0, 0)[:, 0], function(inflows, speeds)
            # What still grows with the speed, where that has no bound, has none either.
            doubled = function(2 * inflows, 2 * speeds)
            values = np.where((roots <= 0) & (np.abs(doubled) > 1.5 * np.abs(values)), values * np.inf, values)
            open_ended = pole & (speeds.min(axis=1) <= 0) & (speeds.max(axis=1) >= 0)
            # Near a unit root the bias can put the estimate just outside the region, so the interval stretches to it.
            lower = np.where(open_ended, -np.inf, np.minimum(values.min(axis=1), value))
            upper = np.where(open_ended, np.inf, np.maximum(values.max(axis=1), value))
            return self._where_fitted(Estimate(value, se[:, 0], lower, upper))

    def sigma(self) -> Estimate:
        # The same shocks mean a larger sigma at a higher speed, which damps them more within a step.
        damping = self.estimate(lambda _, speed: 1 / special.exprel(-2 * speed * self._dt))
        with np.errstate(all="ignore"):
            steps, drift = self._steps, self._drift(self.root, self._end)
            shocks = (steps.after - _step_mean(steps.before, steps.lengths, *drift)) / np.sqrt(self._variances(*drift))
            sigma = np.sqrt((shocks**2).sum(axis=1) / (self._n - 2))
            below, above = (np.log(limit / damping.value) / 2 for limit in (damping.lower, damping.upper))
            inherited = damping.se / (2 * damping.value), below, above
            return self._where_fitted(noise_scale(sigma, shocks, self._n - 2, self._level, inherited))

    def _where_fitted(self, parameter: Estimate) -> Estimate:
        fitted = ((self.root > 0) & (self.root_se > 0))[:, 0]
        if self._square_root:
            fitted &= np.minimum(self._steps.before.min(axis=1), self._steps.after[:, -1]) >= 0
        return parameter.failing(~fitted)
