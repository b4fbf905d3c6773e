"""Any drift, by least squares on Euler's scheme, with profile-likelihood intervals whose critical values are simulated.

A value of a parameter is tested by fitting the others, and simulating series at the result (a grid bootstrap). Each
simulated series needs no fit of its own: one Gauss-Newton step from the truth gives its t statistic.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize

from esseen.kernels.euler import Euler
from esseen.kernels.fitting.estimates import (
    HIGHEST_LEVEL,
    LARGEST_SHIFT,
    Estimates,
    Parameter,
    Values,
    noise_scale,
    normal_reach,
    normal_score,
)
from esseen.kernels.formula import symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function

# The values tested, in standard errors from the estimate. Where the last is accepted, there is no limit.
_RUNGS = (0.5, 1, 2, 2.6, 3.3, 4.2, 6, 10, 20, 100, 10_000)
_REPLICATES, _MOST_STEPS = 500, 200
# In a series this many reversion times long, the normal law's critical values serve.
_MANY_REVERSIONS = 100
_WORST_CONDITION = 1e7


class EulerFit:
    """The search starts from 1 for each parameter, and finds a local optimum."""

    method = "invert a simulated test of Euler's scheme, so they need a step that is short for this drift"
    most_replicates = 128

    def __init__(self, equation: str, model: Model) -> None:
        self.equation, self._model, self._names = equation, model, model.parameters[:-1]
        variables = [symbol(name) for name in ("x", "t", *self._names)]
        self.drift = as_function(model.drift[0], variables, {})
        self._slopes = [as_function(model.drift[0].diff(each), variables, {}) for each in variables[2:]]

    def slopes(self, x: Floats, t: Floats, values: Floats) -> Floats:
        """Of the drift in each parameter, along a new last axis."""
        return np.stack([slope(x, t, *values) for slope in self._slopes], axis=-1)

    def shocks(self, values: Floats, x: Floats, dt: float) -> Floats:
        return (np.diff(x) - dt * self.drift(x[:-1], dt * np.arange(len(x) - 1), *values)) / math.sqrt(dt)

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        noise = np.random.default_rng(seed).standard_normal((min(x.shape[1] - 1, _MOST_STEPS), _REPLICATES))
        out = np.full((len(self._names) + 1, 4, len(x)), np.nan)
        with np.errstate(all="ignore"):
            for row, series in enumerate(x):
                if found := _Profiles(self, series, dt, level, noise).estimates(np.ones(len(self._names))):
                    out[:, :, row] = found
        return {name: Parameter(*each) for name, each in zip(self._model.parameters, out, strict=True)}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        return self.shocks(np.array([at[name] for name in self._names]), x, dt) / at["sigma"]

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        # Finer than the data, so that the bias of fitting Euler's scheme to a diffusion shows too.
        return Euler(self._model, dt=dt / 8, theta=at, x0=like[0])(rng, count, dt * np.arange(len(like)))


class _Point(NamedTuple):
    values: Floats
    squares: float
    """The sum of the squared shocks. It is infinite outside the formula's domain."""


class _Profiles:
    """The fit of one series. All its simulations share one array of noise, so that they vary smoothly."""

    def __init__(self, fitter: EulerFit, x: Floats, dt: float, level: float, noise: Floats) -> None:
        self._fitter, self._x, self._dt, self._level, self._noise = fitter, x, dt, level, noise
        self._times, self._reach = dt * np.arange(len(x) - 1), normal_reach(level)

    def estimates(self, start: Floats) -> list[tuple[Floats | float, ...]] | None:
        """Value, standard error and limits of each parameter, and of sigma. None if there is no single optimum."""
        best, freedom = self._least_squares(start), len(self._times) - len(start)
        if not 0 < best.squares < math.inf or freedom < 2:
            return None
        jacobian = self._jacobian(best.values)
        sizes = np.linalg.norm(jacobian, axis=0)
        if not np.isfinite(scaled := jacobian / sizes).all() or np.linalg.cond(scaled) > _WORST_CONDITION:
            return None
        sigma = np.sqrt(best.squares / freedom)
        errors = sigma * np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled))) / sizes
        found = [(best.values[index], se, *self._limits(best, index, se)) for index, se in enumerate(errors)]
        return [*found, noise_scale(sigma, self._fitter.shocks(best.values, self._x, self._dt), freedom, self._level)]

    def _jacobian(self, values: Floats) -> Floats:
        return -math.sqrt(self._dt) * self._fitter.slopes(self._x[:-1], self._times, values)

    def _least_squares(self, start: Floats, held: int | None = None) -> _Point:
        free = np.arange(len(start)) != held

        def whole(values: Floats) -> Floats:
            out = start.copy()
            out[free] = values
            return out

        def shocks(values: Floats) -> Floats:
            return self._fitter.shocks(whole(values), self._x, self._dt)

        def jacobian(values: Floats) -> Floats:
            return self._jacobian(whole(values))[:, free]

        values = start[free]
        if not (np.isfinite(shocks(values)).all() and np.isfinite(jacobian(values)).all()):
            return _Point(start, math.inf)
        if free.any():
            found = optimize.least_squares(shocks, values, jacobian, method="lm", x_scale="jac")
            if held is None and not found.success:
                return _Point(start, math.inf)
            values = found.x
        return _Point(whole(values), float(np.nan_to_num(np.square(shocks(values)).sum(), nan=math.inf)))

    def _holding(self, near: _Point, index: int, value: float) -> _Point:
        start = near.values.copy()
        start[index] = value
        return self._least_squares(start, index)

    def _score(self, best: _Point, point: _Point) -> float:
        """The root of the likelihood ratio statistic, on the normal law's scale."""
        freedom = len(self._times) - len(best.values)
        return float(normal_score(np.sqrt(freedom * max(point.squares / best.squares - 1, 0)), freedom))

    def _limits(self, best: _Point, index: int, se: float) -> tuple[float, float]:
        limits = [self._limit(best, index, side * se) for side in (-1, 1)]
        if np.isinf(limits).sum() == 1:
            # A ratio, such as a mean, can leave through one infinity and come back through the other.
            bounded = int(np.isfinite(limits[1]))
            side = 2 * bounded - 1
            far = self._holding(best, index, best.values[index] + side * se * _RUNGS[-1])
            if self._score(best, far) <= self._critical_values(best, [far], index)[0]:
                limits[bounded] = side * math.inf
        return limits[0], limits[1]

    def _limit(self, best: _Point, index: int, step: float) -> float:
        """The furthest value that is accepted in the direction of the step, before one is rejected beyond doubt."""
        points, plain = [best], self._reach + LARGEST_SHIFT
        for rung in _RUNGS:
            points.append(self._holding(points[-1], index, best.values[index] + rung * step))
            if self._score(best, points[-1]) > plain:
                break
        critical = self._critical_values(best, points, index)
        last = max(i for i, point in enumerate(points) if self._score(best, point) <= critical[i])
        if last == len(_RUNGS):
            return math.copysign(math.inf, step)
        inner, outer = points[last].values[index], points[last + 1].values[index]

        def excess(share: float) -> float:
            point = self._holding(points[last], index, inner + share * (outer - inner))
            return min(self._score(best, point), 2 * plain) - float(np.interp(share, [0, 1], critical[last : last + 2]))

        # A fit that is repeated from another start may cross a critical value that it lay close to.
        if excess(0) >= 0 or excess(1) <= 0:
            return float(outer)
        return float(inner + optimize.brentq(excess, 0, 1, xtol=1e-6) * (outer - inner))

    def _critical_values(self, best: _Point, points: list[_Point], index: int) -> Floats:
        """Never below the normal law's, which also stands where the result could not change the verdict."""
        critical, plain = np.full(len(points), self._reach), self._reach + LARGEST_SHIFT
        doubtful = [
            i
            for i, point in enumerate(points)
            if 0.8 * self._reach < self._score(best, point) <= plain and self._reversions(point) < _MANY_REVERSIONS
        ]
        if not doubtful:
            return critical
        level = min(self._level, HIGHEST_LEVEL)
        for i, t in zip(doubtful, self._simulated([points[i] for i in doubtful], index), strict=True):
            values = points[i].values
            side = -np.sign(self._jacobian(values)[:, index] @ self._fitter.shocks(values, self._x, self._dt))
            # Where nearly all series leave the formula's domain, nothing is known, so the widest value stands.
            quantile = np.quantile(side * t, (1 + level) / 2) if len(t) > _REPLICATES / 10 else math.inf
            critical[i] = np.clip(quantile * self._reach / normal_reach(level), self._reach, plain)
        return critical

    def _reversions(self, point: _Point) -> float:
        """The length of the series times the drift's fall for each unit of x, by regression."""
        x = self._x[:-1]
        pull = self._fitter.drift(x, self._times, *point.values) - self._fitter.drift(
            x.mean(), self._times, *point.values
        )
        return float(np.nan_to_num(-self._dt * (pull @ (x - x.mean())) / x.var()))

    def _simulated(self, points: list[_Point], index: int) -> list[Floats]:
        """For each point, the normal scores of one parameter's t statistic in series that are simulated there."""
        steps, n = len(self._noise), len(self._times)
        step, values = self._dt * n / steps, np.array([point.values for point in points])
        spreads = np.sqrt([[point.squares / n * step] for point in points])
        paths = np.full((steps, len(points), _REPLICATES), self._x[0])
        for i, noise in enumerate(self._noise[:-1]):
            drift = self._fitter.drift(paths[i], i * step, *values.T[:, :, None])
            paths[i + 1] = paths[i] + step * drift + spreads * noise
        times = step * np.arange(steps)
        return [
            _scores(self._fitter.slopes(paths[:, i].T, times, each), self._noise.T, index)
            for i, each in enumerate(values)
        ]


def _scores(slopes: Floats, shocks: Floats, index: int) -> Floats:
    """Of one coefficient, in the regression of each row of shocks on its slopes. Rows that diverged are left out."""
    information, products = slopes.mT @ slopes, (shocks[:, None] @ slopes)[:, 0]
    sizes = np.sqrt(np.diagonal(information, axis1=1, axis2=2))
    information, products = information / sizes[:, None] / sizes[:, :, None], products / sizes
    kept, freedom = np.isfinite(information).all(axis=(1, 2)), shocks.shape[1] - slopes.shape[2]
    # The ridge keeps a series whose slopes are collinear from stopping the rest.
    inverse = np.linalg.inv(information[kept] + _WORST_CONDITION**-2 * np.eye(slopes.shape[2]))
    steps = (inverse @ products[kept, :, None])[..., 0]
    variance = (np.square(shocks[kept]).sum(axis=1) - (steps * products[kept]).sum(axis=1)) / freedom
    scores = normal_score(steps[:, index] / np.sqrt(variance * inverse[:, index, index]), freedom)
    return np.asarray(scores[np.isfinite(scores)])
