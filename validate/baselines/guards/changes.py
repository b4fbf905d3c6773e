"""The ways to measure how far a guarded quantity has moved since its pin, and the limits that its guard sets.

A moment has an asymptotic interval. The others count replicates, and are exact. Where new replicates can be paired
with stored ones, a paired and an unpaired interval each spend half the level, and must agree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.baselines.guards.moments import Moment, are_repeated
from esseen.baselines.pins import Guard
from esseen.baselines.series import Values
from esseen.intervals import Interval
from esseen.stats.clipping import CLIPPED, CLIPPED_SHARE
from esseen.stats.measure import Measure

_RARE_RATIO = 1.25


@dataclass(frozen=True)
class Observations:
    """What one guard observes: a number or an event for each replicate.

    Attributes:
        all: Those of all new replicates.
        new, old: Those of the first new replicates and of the stored ones, in pairs. Empty if there are no pairs.
    """

    all: Values
    new: Values
    old: Values


def share(events: Values, level: float) -> Interval:
    return intervals.clopper_pearson(int(np.count_nonzero(events)), len(events), level)


def shares_up_to(grid: Sequence[float], values: Floats) -> Floats:
    return np.asarray(np.sort(values).searchsorted(grid, "right") / len(values))


def of_moment(moment: Moment, guard: Guard, seen: Observations, level: float) -> Measure:
    """The difference from the pinned moment, or the ratio to it."""
    half = level / 2
    tolerance = guard.tolerance
    paired = moment.paired(seen.new, seen.old, guard.upper, half)
    change = _difference(moment.interval(seen.all, half * (1 - CLIPPED_SHARE)), guard, paired)
    # Replicates that repeat the stored ones need no interval of their own, unless those after them have run wild.
    is_tame = abs(change.estimate) <= tolerance and math.isfinite(paired[1])
    if change.withheld and is_tame and are_repeated(seen.new, seen.old):
        change = Interval(sum(paired) / 2, *paired, "repeated replicates", exact=False)
    if moment.ratio:
        change = change.map(lambda log: math.exp(min(log, 700)))
    if change.withheld and moment.least_over:
        limit = math.exp(guard.upper) * (1 + tolerance)
        least = moment.least_over(seen.all, limit, half * CLIPPED_SHARE)
        if least > 1:
            change = Interval(change.estimate, (1 + tolerance) * least, math.inf, CLIPPED)
    highest = 1 + tolerance if moment.ratio else tolerance
    lowest = 1 / highest if moment.ratio else -tolerance
    if moment.only_worse and not guard.two_sided:
        lowest = -math.inf
    return _limited(change, lowest, highest)


def of_law(guard: Guard, seen: Observations, level: float) -> Measure:
    """The largest distance from the pinned distribution function, on its grid."""
    half = level / 2
    grid = np.array(guard.points)
    distance = float(np.abs(shares_up_to(guard.points, seen.all) - guard.shares).max())
    unpaired = intervals.dkw(distance, guard.upper + intervals.dkw_margin(len(seen.all), half))
    has_crossed = (seen.new[:, None] <= grid) != (seen.old[:, None] <= grid)
    crossings = int(has_crossed.sum(axis=0).max())
    paired = intervals.clopper_pearson(crossings, len(seen.new), half / len(grid))
    return _limited(_narrowed(unpaired, (0.0, paired.upper)), -math.inf, guard.tolerance)


def of_share(guard: Guard, seen: Observations, level: float) -> Measure:
    """The difference from the pinned share of an event."""
    gained = share(seen.new & ~seen.old, level / 4)
    lost = share(seen.old & ~seen.new, level / 4)
    paired = (gained.lower - lost.upper, gained.upper - lost.lower)
    change = _difference(share(seen.all, level / 2), guard, paired)
    return _limited(change, -guard.tolerance if guard.two_sided else -math.inf, guard.tolerance)


def of_rare_share(guard: Guard, seen: Observations, level: float) -> Measure:
    """The share of a rare event. A proved change by `_RARE_RATIO` fails even within the tolerance.

    That is because a wild value is a bug, however rare it is.
    """
    interval = share(seen.all, level)

    def between(lowest: float, highest: float) -> Measure:
        return _limited(interval, lowest if guard.two_sided else -math.inf, highest)

    strict = between(guard.lower / _RARE_RATIO, guard.upper * _RARE_RATIO)
    if strict.verdict == "fail":
        return strict
    return between(guard.estimate - guard.tolerance, guard.estimate + guard.tolerance)


def of_occurrence(guard: Guard, seen: Observations, level: float) -> Measure:
    """The share of an event that may become rarer, but must still happen."""
    lowest = -math.inf if seen.all.any() else guard.lower
    return _limited(share(seen.all, level), lowest, math.inf)


def _limited(interval: Interval, lowest: float, highest: float) -> Measure:
    """A measure that has no name yet. Its limits come from the pin, so no tolerance of a check moves them."""
    return Measure("", interval, lowest, highest)


def _difference(new: Interval, old: Guard, paired: tuple[float, float]) -> Interval:
    unpaired = replace(
        new, estimate=new.estimate - old.estimate, lower=new.lower - old.upper, upper=new.upper - old.lower
    )
    return _narrowed(unpaired, paired)


def _narrowed(interval: Interval, paired: tuple[float, float]) -> Interval:
    """The part of the interval within the paired limits, or all of it if the two disagree."""
    lower = max(interval.lower, paired[0])
    upper = min(interval.upper, paired[1])
    if interval.withheld or lower > upper:
        return replace(interval, rough=None)
    return replace(interval, estimate=min(max(interval.estimate, lower), upper), lower=lower, upper=upper)
