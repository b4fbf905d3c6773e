"""The tolerance that undecided measures certify, and those measures with their limits moved out to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from esseen.stats.measure import Measure, by_weight
from esseen.stats.sentences import rounded_up


@dataclass(frozen=True)
class Widened:
    """All its `measures` pass. The `moved` follow the wider tolerance, and `own_limits` moved by themselves."""

    tolerance: float
    measures: list[Measure]
    moved: list[Measure]
    own_limits: list[Measure]


def tolerance_certified(measures: Sequence[Measure], tolerance: float) -> float | None:
    """The tolerance at which these undecided measures would pass, if there is one."""
    undecided = [each for each in measures if each.verdict != "pass"]
    widening = max(each.overshoot / each.per_tolerance if each.per_tolerance else math.inf for each in undecided)
    return rounded_up(tolerance + widening) if widening < math.inf else None


def widened(measures: Sequence[Measure], tolerance: float, loosest: float) -> Widened | None:
    """The pass that these measures allow at wider limits.

    There is none while a measure has no interval, or while the pass would say nothing: at a tolerance of `loosest` or
    more, with limits that exclude no possible value, or with one that has moved over halfway to the end of the range.
    """
    undecided = [each for each in measures if each.verdict != "pass"]
    if not undecided or not all(each.overshoot < math.inf for each in undecided):
        return None
    movable = [each for each in undecided if each.per_tolerance]
    wider = max(tolerance_certified(movable, tolerance) or 0, tolerance) if movable else tolerance
    if wider >= loosest and movable:
        return None

    def moved(measure: Measure) -> Measure:
        step = (measure.per_tolerance or 0) * (wider - tolerance)
        interval = measure.interval
        at_least = min(measure.at_least - step, interval.lower)
        at_most = max(measure.at_most + step, interval.upper)
        return replace(measure, at_least=at_least, at_most=at_most)

    following = [moved(each) for each in measures if each.per_tolerance]
    own_limits = [moved(each) for each in undecided if not each.per_tolerance]
    if movable and all(each.excludes_nothing for each in following):
        return None
    if any(_goes_past_halfway(each) for each in undecided if not each.per_tolerance):
        return None
    return Widened(wider, by_weight([moved(each) for each in measures]), following, own_limits)


def _goes_past_halfway(measure: Measure) -> bool:
    """Whether the interval covers over half of the possible values that one of the asked limits excludes."""
    interval = measure.interval
    lowest, highest = interval.possible
    below = interval.lower < min(measure.at_least, (measure.at_least + lowest) / 2)
    above = interval.upper > max(measure.at_most, (measure.at_most + highest) / 2)
    return below or above
