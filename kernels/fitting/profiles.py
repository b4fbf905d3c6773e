"""The intervals of a fitted diffusion, by the profile of its quasi-likelihood.

The root of the likelihood ratio statistic is divided by the sandwich's standard error over that for normal steps, if
that is above 1. In a short series, the parameters of the drift have simulated critical values.
"""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.estimate import LARGEST_SHIFT, normal_reach
from esseen.kernels.fitting.critical import Simulation, critical_value
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.maximum import maximum
from esseen.kernels.fitting.quasi import Point
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.forecast import Forecast
from esseen.kernels.lanes import Floats

# The values tested, in normal critical values from the estimate. Where the last is accepted, there is no limit.
_RUNGS = (0.5, 1.02, 1.3, 1.7, 2.1, 3, 5, 10, 50, 5000)
# In a series this many reversion times long, the normal law's critical values serve.
_MANY_REVERSIONS = 100
# In standard errors: how near to its top a profile is climbed, and how near to its critical value a limit's score is.
_NEAR_THE_TOP, _NEAR_THE_LIMIT = 0.2, 0.05
_MOST_TRIES = 14


class Profiles:
    """The fit of one series."""

    def __init__(self, equation: Equation, steps: Steps, level: float, seed: int) -> None:
        self._equation = equation
        self._steps = steps
        self._level = level
        self._seed = seed
        self._likelihood, self._top = maximum(equation, steps)
        normal_errors, sandwich = self._likelihood.standard_errors(self._top)
        self._errors = np.maximum(normal_errors, sandwich)
        self._inflation = self._errors / normal_errors
        self._reach = normal_reach(level)
        self._some_steps = steps.thinned(2000)

    def estimates(self) -> Floats:
        """A row for each parameter: its value, standard error and limits."""
        count = len(self._errors)
        ladders = [
            [self._ladder(index, side) for side in (-1, 1)]
            for index in Forecast("finding the intervals").over(range(count))
        ]
        floors = self._floors(ladders)
        limits = [self._limits(ladders[index], index, floors[index]) for index in range(count)]
        return np.column_stack([self._top.values, self._errors, limits])

    @functools.cached_property
    def _simulation(self) -> Simulation:
        return Simulation(self._equation, self._steps, self._top.values, self._seed)

    def _others(self, index: int) -> NDArray[np.bool_]:
        return np.asarray(np.arange(len(self._errors)) != index)

    def _holding(self, near: Point, index: int, value: float) -> Point:
        """The top over the other parameters. It starts where they would be if the likelihood were quadratic."""
        others = self._others(index)
        alone = np.where(others, near.values, value)
        move = (value - near.values[index]) / near.scales[index]
        foreseen = replace(near, score=near.score - move * near.information[index]).newton_step(others)
        start = self._likelihood.at(alone + foreseen * near.scales, near.scales)
        if start.deviance - near.deviance > 4 * (self._reach + LARGEST_SHIFT) ** 2:
            start = min(start, self._likelihood.at(alone, near.scales), key=lambda point: point.deviance)
        return self._likelihood.climb(start, others, _NEAR_THE_TOP)

    def _score(self, point: Point, index: int) -> float:
        """The root of the likelihood ratio statistic of a point on a profile, on the normal law's scale."""
        left = point.gain(self._others(index)) if point.is_top else 0.0
        return math.sqrt(max(point.deviance - left - self._top.deviance, 0)) / float(self._inflation[index])

    def _reversions(self, point: Point) -> float:
        return self._equation.speed(self._some_steps, point.values) * float(self._steps.lengths.sum())

    def _is_simulated(self, point: Point, index: int) -> bool:
        return bool(self._equation.in_drift[index]) and self._reversions(point) < _MANY_REVERSIONS

    def _ladder(self, index: int, side: int) -> list[Point]:
        """From the estimate outward in one parameter, until a value is rejected beyond doubt."""
        points = [self._top]
        for rung in _RUNGS if self._is_simulated(self._top, index) else _RUNGS[1:]:
            value = self._top.values[index] + side * rung * self._reach * self._errors[index]
            point = self._holding(points[-1] if points[-1].is_top else self._top, index, value)
            points.append(point)
            if self._score(point, index) > self._reach + LARGEST_SHIFT * self._is_simulated(point, index):
                break
        return points

    def _floors(self, ladders: list[list[list[Point]]]) -> Floats:
        """For each parameter, its least critical value: the larger tail's at the slowest reversion that is plausible.

        A fit overstates the reversion, so series that are simulated at it are too tame. A parameter of the reversion
        itself needs no floor, since its own test holds it still.
        """
        floors = np.full(len(ladders), self._reach)
        plausible = [
            point
            for index, pair in enumerate(ladders)
            for point in [*pair[0], *pair[1]]
            if self._score(point, index) <= self._reach + 1
        ]
        slowest = min(plausible, key=lambda point: abs(self._reversions(point)))
        for index in self._equation.shifts:
            if self._is_simulated(self._top, index):
                (scores,) = self._simulation.scores([slowest.values], index, at_rest=True)
                floors[index] = max(critical_value(scores, self._level), critical_value(-scores, self._level))
        return floors

    def _limits(self, ladders: list[list[Point]], index: int, floor: float) -> list[float]:
        limits = [self._limit(points, index, floor) for points in ladders]
        if np.isinf(limits).sum() == 1:
            # A ratio, such as a mean, can leave through one infinity and come back through the other.
            bounded = int(np.isfinite(limits[1]))
            side = 2 * bounded - 1
            far = self._top.values[index] + side * _RUNGS[-1] * self._reach * self._errors[index]
            point = self._holding(self._top, index, far)
            if self._score(point, index) <= self._critical_values([point], index, floor)[0]:
                limits[bounded] = side * math.inf
        return limits

    def _limit(self, points: list[Point], index: int, floor: float) -> float:
        """The furthest value along a ladder that is accepted."""
        critical = self._critical_values(points, index, floor)
        excesses = [self._score(point, index) - limit for point, limit in zip(points, critical, strict=True)]
        last = max(place for place, excess in enumerate(excesses) if excess <= 0)
        if last == len(points) - 1:
            return math.copysign(math.inf, points[-1].values[index] - self._top.values[index])
        inner, outer = points[last].values[index], points[last + 1].values[index]

        # False position, as a share of the way between the two rungs. It bisects towards the edge of the domain, and
        # then gives its accepted end, so that the limit lies inside.
        shares, ends = [0.0, 1.0], excesses[last : last + 2]
        for attempt in range(_MOST_TRIES):
            weight = ends[0] / (ends[0] - ends[1])
            share = shares[0] + weight * (shares[1] - shares[0])
            if math.isfinite(ends[1]) and min(-ends[0], ends[1]) < _NEAR_THE_LIMIT:
                return float(inner + share * (outer - inner))
            if attempt % 2 or not math.isfinite(ends[1]):
                share = (shares[0] + shares[1]) / 2
            point = self._holding(points[last], index, inner + share * (outer - inner))
            excess = self._score(point, index) - float(np.interp(share, [0, 1], critical[last : last + 2]))
            shares[excess > 0], ends[excess > 0] = share, excess
        return float(inner + shares[0] * (outer - inner))

    def _critical_values(self, points: list[Point], index: int, floor: float) -> Floats:
        """The floor stands where a simulation could not move the limit."""
        critical = np.full(len(points), floor)
        doubtful = [
            place
            for place, point in enumerate(points)
            if 0.8 * floor < self._score(point, index) <= self._reach + LARGEST_SHIFT
            and self._is_simulated(point, index)
        ]
        simulated = self._simulation.scores([points[place].values for place in doubtful], index) if doubtful else []
        for place, scores in zip(doubtful, simulated, strict=True):
            side = np.sign(points[place].score[index])
            critical[place] = max(floor, critical_value(side * scores, self._level))
        return critical
