"""Finds the sample size for a power or a width, with an interval that holds it at a stated confidence.

A value is proved too small, or large enough, by a confidence interval for its power or width. The answer lies between
the largest of the first kind and the smallest of the second. Each value has streams of its own, so choosing it by the
results at others is free, and the error rate is shared among a fixed number of values and of looks at each.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from esseen import intervals
from esseen.arguments import fraction, number
from esseen.checks.judging import policy
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.state import State
from esseen.checks.judging.step import advance
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.coverage import limits_of, rejections
from esseen.stats.measure import Look, Measure
from esseen.stats.stopping import Schedule
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.settings import Recorder
from esseen.studies.study import Study
from esseen.studies.waiting import Wait

_MOST_VALUES = 32
_MOST_LOOKS = 16
_FIRST_LOOK = 128
_GROWTH = 1.6
# How far beyond its levels the factor is searched.
_REACH = 1024

CellAt = Callable[[float], tuple[Study, float | None]]
"""From a value of the factor to the study of the method there, and its degrees of freedom."""


@dataclass(frozen=True)
class Goal:
    """A power that must be reached, or a mean width that must not be exceeded."""

    kind: str
    value: float
    level: float

    @classmethod
    def of(cls, power: float | None, width: float | None, level: float) -> "Goal":
        if (power is None) == (width is None):
            raise UsageError("solve needs power= or width=, and not both.")
        if width is None:
            return cls("power", fraction("power", power), level)
        return cls("width", number("width", width, above=0), level)

    def measured(self, sample: Sample, df: float | None, miss: float) -> Interval:
        """A replicate that fails rejects nothing, and has no width."""
        if sample.dimension > 1:
            raise UsageError("solve needs a method with one estimate. Add a method that returns just that one.")
        freedom = sample.extras.get("df", df)
        limits = limits_of(sample.fields, self.level, freedom)
        rejected = rejections(sample.fields, self.level, freedom, sample.rounding) if self.kind == "power" else None
        if rejected is not None:
            return intervals.clopper_pearson(int(rejected.sum()), sample.replicates, miss)
        if limits is None:
            wanted = "'pvalue', or " if self.kind == "power" else ""
            raise UsageError(f"For the {self.kind}, the method must return {wanted}'se', or 'lower' and 'upper'.")
        widths = limits[1] - limits[0]
        if not np.isfinite(widths).all():
            raise UsageError("One-sided intervals have no width. Solve for power=.")
        if np.ptp(widths) <= 1e-9 * widths[0]:
            return Interval(widths[0], widths[0], widths[0], "no variation", exact=False)
        return intervals.widened_student(widths, miss)

    def progress(self, value: float) -> float:
        """On a scale that is about linear in the log of a sample size, and 0 at the target."""
        if self.kind == "width":
            return math.log(self.value / value) if value > 0 else -math.inf if value < 0 else math.inf
        return float(special.ndtri(np.clip(value, 1e-4, 1 - 1e-4)) - special.ndtri(self.value))

    def claim(self, study: Study, df: float | None, schedule: Schedule) -> Claim:
        """The claim that a method meets the goal, at the value of the factor that this study has."""

        def look(miss: float, sample: Sample) -> Look:
            if not sample.intact.any():
                return Look([], hopeless=True)
            interval = self.measured(sample, df, miss)
            if self.kind == "power":
                return Look([Measure("the power", interval, at_least=self.value)])
            return Look([Measure("the mean width", interval, at_most=self.value)])

        return Claim(study, "solve", "", look, 0.0, joint=True, counts_failures=True, own_schedule=schedule)


@dataclass(frozen=True)
class Solution:
    """A method crosses its target between `lower` and `upper`, with probability `confidence`.

    `upper` is proved to meet it, and `estimate` is the best guess. `tried` has the power or width at each value. No
    smaller value than `lower` meets the target if the power only rises, which that of a discrete test does not.
    """

    factor: str
    estimate: float
    lower: float
    upper: float
    confidence: float
    replicates: int
    tried: dict[float, Interval]
    sentence: str

    def __repr__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class _Point:
    """The claim that the goal is met at one value, and how far it has come."""

    claim: Claim
    state: State

    @property
    def interval(self) -> Interval:
        return self.state.measures[0].interval

    @property
    def replicates(self) -> int:
        return self.state.replicates

    @property
    def side(self) -> int:
        """1 if the goal is proved to be met, -1 if it is proved to be missed, and otherwise 0."""
        return {"pass": 1, "fail": -1, "inconclusive": 0}[self.state.verdict]


class _Search:
    """The values tried so far. Each one's claim stays in use until `in_use` closes, so that it can go on later."""

    def __init__(self, cell_at: CellAt, goal: Goal, miss: float, whole: bool, in_use: contextlib.ExitStack) -> None:
        self.points: dict[float, _Point] = {}
        self._cell_at = cell_at
        self._goal = goal
        self._whole = whole
        self._in_use = in_use
        counts = [_FIRST_LOOK]
        while len(counts) < _MOST_LOOKS:
            counts.append(math.ceil(counts[-1] * _GROWTH))
        # Only one side of an interval can prove something false.
        level = 2 * miss / (_MOST_VALUES * _MOST_LOOKS)
        self._schedule = Schedule(level * _MOST_LOOKS, dict.fromkeys(counts, level))

    @property
    def replicates(self) -> int:
        return sum(point.replicates for point in self.points.values())

    @property
    def bracket(self) -> tuple[float, float]:
        """The largest value proved too small, and the smallest proved large enough."""
        low, high = ([value for value, point in self.points.items() if point.side == side] for side in (-1, 1))
        return max(low, default=0), min(high, default=math.inf)

    def look(self, value: float) -> bool:
        """Draw more at this value. False if the error rate allows no such look."""
        point = self.points.get(value)
        if point is None:
            if len(self.points) == _MOST_VALUES:
                return False
            point = _Point(self._goal.claim(*self._cell_at(value), self._schedule), State())
            self._in_use.enter_context(point.claim.in_use())
        if point.state.stop:
            return False
        state = advance(point.claim, point.state)
        if state.stop == "dependent":
            raise UsageError(f"At {value:g}, {policy.proved_dependence(point.claim, state)}.")
        if not state.measures:
            what, message = screening.first_failure(point.claim.study, state.samples[0])
            raise UsageError(f"At {value:g}, every replicate failed. In the first, {what}{message}.")
        self.points[value] = _Point(point.claim, state)
        return True

    def estimate(self) -> float:
        """Where a line through the values tried meets the target. Those near it, and those drawn most, count most."""
        low, high = self.bracket
        logs = np.log(list(self.points))
        heights = np.array([self._goal.progress(each.interval.estimate) for each in self.points.values()]).clip(-9, 9)
        weights = np.sqrt([each.replicates for each in self.points.values()]) / (1 + np.square(heights / 0.5))
        slope, intercept = np.polyfit(logs, heights, 1, w=weights) if len(logs) > 1 else (0, 0)
        guess = math.exp(np.clip(-intercept / slope, -700, 700)) if slope > 0 else math.sqrt(low * high)
        return min(max(guess, low), high)

    def rounded(self, value: float, up: bool) -> float:
        return (math.ceil(value) if up else math.floor(value)) if self._whole else float(f"{value:.4g}")

    def next_value(self, precision: float) -> float | None:
        """Just beside the estimate, on a side where the bracket is still wide. None once it is narrow enough."""
        (low, high), guess = self.bracket, self.estimate()
        if high - low <= self._whole or high <= low * (1 + precision) / (1 - precision):
            return None
        sides = []
        for sign in (-1, 1):
            wanted = self.rounded(guess * (1 + 0.8 * sign * precision), up=sign > 0)
            # A value that has been drawn already serves as well, if it is near.
            near = [
                v
                for v, point in self.points.items()
                if not point.side and 0.55 < sign * (v / guess - 1) / precision <= 1
            ]
            value = max(near, key=lambda v: self.points[v].replicates, default=max(wanted, self._whole))
            if low < value < high:
                sides.append(value)
        middle = self.rounded((low + high) / 2, up=False)
        return min(sides, key=lambda v: self.points[v].replicates if v in self.points else 0, default=middle)


def solved(
    factor: str,
    method: str,
    cell_at: CellAt,
    starts: Sequence[float],
    target: Goal,
    precision: float,
    confidence: float,
    most: int,
    recorder: Recorder,
) -> Solution:
    whole = all(isinstance(start, int) for start in starts)
    goal = f"power {target.value:g}" if target.kind == "power" else f"a mean width of {target.value:g}"
    wait = Wait(recorder)
    with contextlib.ExitStack() as in_use:
        search = _Search(cell_at, target, 1 - confidence, whole, in_use)
        _find_bracket(search, starts, whole)
        if search.bracket[1] == math.inf:
            top = max(search.points)
            raise UsageError(
                f"{method} is not proved to reach {goal}: at {factor} = {top:g} its {target.kind} is "
                f"{search.points[top].interval.estimate:.3g}. Check the other levels, or give {factor} a larger one to "
                "start from."
            )
        while search.bracket[0] and search.replicates < most:
            value = search.next_value(precision)
            if not (value and search.look(value)):
                break
            wait.report(f"{factor} lies between {search.bracket[0]:g} and {search.bracket[1]:g} so far.")
    low, high = search.bracket
    if low >= high:
        raise UsageError(f"{method} meets {goal} at {factor} = {high:g} and not at {low:g}, so there is no one answer.")
    lower = low + whole
    estimate = min(max(search.rounded(search.estimate(), up=True), lower), high) if low else high
    missed = f", and to miss it at {low:g}" if low else ""
    sentence = (
        f"With {sentences.percent(confidence)} confidence, {method} is proved to reach {goal} at {factor} = {high:g}"
        f"{missed}, from {search.replicates:,} replicates. The best guess for the crossing is {estimate:g}."
    )
    if whole and high <= 2:
        sentence += f" If {factor} may be a fraction, write its levels as floats."
    tried = {value: search.points[value].interval for value in sorted(search.points)}
    return Solution(factor, estimate, lower, high, confidence, search.replicates, tried, sentence)


def _find_bracket(search: _Search, starts: Sequence[float], whole: bool) -> None:
    """Double and halve from the middle level. An open value gets a few more looks before the search passes it."""
    start = starts[len(starts) // 2]
    for side, step in [(1, 2.0), (-1, 0.5)]:
        value = start
        while starts[0] / _REACH <= value <= starts[-1] * _REACH and value >= whole:
            try:
                for _ in range(4):
                    if value in search.points and search.points[value].side:
                        break
                    search.look(value)
            except UsageError:
                # A method may fail on a sample that is very small.
                if side > 0:
                    raise
                break
            if any(point.side == side for point in search.points.values()):
                break
            value = search.rounded(value * step, up=False)
