"""What a tolerance costs in replicates, and what a number of replicates can certify, before anything is drawn.

The plan is for a claim that is exactly true. It passes once the tolerance covers the interval's half-width plus the
estimate's own error, taken at the quantile `power`. A claim that is off by half the tolerance costs four times as much.
"""

import bisect
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy import special

from esseen import intervals
from esseen.errors import UsageError
from esseen.stats.stopping import CAP, EFFORT_SHARE, FIRST_LOOK, LAST_SHARE, NARROW_WINDOW, WINDOW

POWER = 1 - 1e-6
FIRST_PROBE = 256
LARGE_PROBE = 4096
TWO_SAMPLES = 2.2
"""The replicates that a distance between two samples takes, over those of a distance to a law."""

_SQUARED_NORMAL_KURTOSIS = 15.0
_MOST = 2**50
_SMALLEST_PLANNED = 1e-5


@dataclass(frozen=True)
class Assumptions:
    """What a plan takes for granted of a claim and its subject. The fields are those of `tolerance_reached`."""

    alpha: float
    power: float = 0.5
    p: float | None = None
    kurtosis: float = 3.0
    sizes: tuple[float, ...] = (1, 4, 16)
    dimension: int = 1


@dataclass(frozen=True)
class Reach:
    """The tolerance that `replicates` certify, for each kind of interval. A pass takes each interval at `level`."""

    replicates: int
    level: float
    power: float
    p: float | None
    kurtosis: float
    sizes: tuple[float, ...]

    def mean(self, variance: float, kurtosis: float) -> float:
        if self.replicates < intervals.effective_replicates(self.level) * kurtosis:
            return math.inf
        reach = intervals.widened_quantile(self.replicates, kurtosis, self.level)
        return float(reach + special.ndtri((1 + self.power) / 2)) * math.sqrt(variance / self.replicates)

    def variance(self) -> float:
        # Exact for normal data. For others it is a guess, which matters only to the guard and the widening.
        return self.mean(self.kurtosis - 1, _SQUARED_NORMAL_KURTOSIS * max(self.kurtosis / 3, 1) ** 3)

    def proportion(self, p: float) -> float:
        few, many = scipy.stats.binom.interval(self.power, self.replicates, p)
        lower = intervals.clopper_pearson(int(few), self.replicates, self.level).lower
        upper = intervals.clopper_pearson(int(many), self.replicates, self.level).upper
        return max(p - lower, upper - p)

    def relative(self, p: float) -> float:
        return self.proportion(p) / p

    def distance(self) -> float:
        """A 64th of the tolerance goes to the cells between the points at which a CDF is compared."""
        own_error = intervals.dkw_margin(self.replicates, 1 - self.power)
        return (intervals.dkw_margin(self.replicates, self.level) + own_error) * 64 / 63

    def slope(self) -> float:
        """For p = 2 and independent sizes, where log RMSE has variance (kurtosis - 1) / 4M at each."""
        logs = np.log(self.sizes)
        return self.variance() / 2 / math.sqrt(float(np.square(logs - logs.mean()).sum()))


@dataclass(frozen=True)
class Plan:
    """How the tolerance of one kind of claim falls as its replicates grow.

    Attributes:
        reach: Gives that tolerance, from the kinds of interval that the claim has.
        is_asymptotic: Its verdict waits until a rare event has had the chance to show.
        window: Where true claims pass, in multiples of their median replicates.
        measures: How many there are, from the number of components.
        first_probe: The replicates for each point in the first round of a search. They must give an interval.
    """

    reach: Callable[[Reach], float]
    is_asymptotic: bool = False
    window: tuple[float, float] = WINDOW
    measures: Callable[[int], int] = lambda dimension: dimension
    first_probe: int = FIRST_PROBE

    def tolerance(self, replicates: int, assumed: Assumptions) -> float:
        """The smallest tolerance at which a true claim passes with the assumed power; inf if there is none."""
        level = 2 * min(assumed.alpha * LAST_SHARE, 0.25)
        power = 1 - (1 - assumed.power) / self.measures(assumed.dimension)
        return self.reach(Reach(replicates, level, power, assumed.p, assumed.kurtosis, assumed.sizes))

    def replicates(self, tolerance: float, assumed: Assumptions) -> int:
        """The fewest replicates with which a true claim passes with the assumed power."""

        def are_enough(replicates: int) -> bool:
            return self.tolerance(replicates, assumed) <= tolerance

        ceiling = 4
        while not are_enough(ceiling):
            ceiling *= 4
            if ceiling > _MOST:
                raise UsageError(f"tolerance={tolerance:g} needs more than 2^50 replicates. Choose a larger one.")
        return bisect.bisect_left(range(ceiling), True, lo=2, key=are_enough)


MEAN = Plan(lambda reach: reach.mean(1.0, reach.kurtosis), is_asymptotic=True)
"""For a mean, with the tolerance in standard deviations."""
VARIANCE = Plan(Reach.variance, is_asymptotic=True, first_probe=LARGE_PROBE)
"""For a variance, with the tolerance as a share of it."""
PROBABILITY = Plan(lambda reach: reach.proportion(reach.p or 0.5))
"""For a probability near p."""
DISTANCE = Plan(Reach.distance, window=NARROW_WINDOW, first_probe=LARGE_PROBE)
"""For the Kolmogorov distance to a law."""


@dataclass(frozen=True)
class Cost:
    """What is known beforehand of the replicates that one claim takes.

    Attributes:
        tolerance: In the units of the plan, or None if those depend on the subject.
        p: The probability that the plan needs, if any.
        factor: How many times the plan's replicates it takes.
        loosest: A tolerance of this much, in the check's own units, says nothing.
        first_look: The default for that option.
        cap: The default for `max_replicates`.
    """

    plan: Plan | None = None
    tolerance: float | None = None
    p: float | None = None
    factor: float = 1.0
    loosest: float = math.inf
    first_look: int = FIRST_LOOK
    cap: int = CAP

    @property
    def is_asymptotic(self) -> bool:
        return self.plan is not None and self.plan.is_asymptotic

    @property
    def window(self) -> tuple[float, float]:
        return self.plan.window if self.plan else WINDOW

    @property
    def first_probe(self) -> int:
        return self.plan.first_probe if self.plan else FIRST_PROBE

    def usual(self, alpha: float) -> float | None:
        """The median number of replicates for a true claim, if that is known."""
        if self.plan is None or self.tolerance is None or self.tolerance < _SMALLEST_PLANNED:
            return None
        return self.factor * _median_replicates(self.plan, self.tolerance, self.p, alpha)

    def least_effort(self, alpha: float) -> int:
        """The fewest replicates that certify anything."""
        if self.plan is None:
            return 2
        at_effort = min(alpha * EFFORT_SHARE / LAST_SHARE, 0.99)
        return math.ceil(self.factor * _median_replicates(self.plan, min(self.loosest, 1e9), self.p, at_effort))


@functools.lru_cache(maxsize=256)
def _median_replicates(plan: Plan, tolerance: float, p: float | None, alpha: float) -> int:
    return plan.replicates(tolerance, Assumptions(alpha, p=p))
