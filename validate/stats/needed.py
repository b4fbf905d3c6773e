"""The one rule for how many replicates would decide a claim.

It is the planner's figure, while the claimed value is still possible and the sample can tell no better. Otherwise it is
where the intervals, narrowing at their own rate, would fit. If they have no rate, or no room, it is unknown.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from esseen.intervals import CLOPPER_PEARSON, EFFECTIVE_REPLICATES, widened_quantile
from esseen.stats.measure import Look, Measure, verdict_of
from esseen.stats.sentences import rounded_up

_MOST_AFFORDABLE = 2**40
# The planner takes data to be normal. With this many replicates, a sample's own spread and tails tell more.
_FEWEST_TO_TELL = 2000
# An interval reaches this many standard errors. The estimate's own error takes up about 0.9 more.
_STANDARD_ERRORS = 5.3
_OWN_ERROR = 1.17
_USUAL_LEVEL = 1e-7
# Four times the replicates should halve an interval. Small samples are too erratic to hold to that.
_STALLED = 0.75
_FEWEST_TO_STALL = 2**16
# One more such step leaves room for the estimates' own error.
_SEARCH_STEP = 1.2


def replicates_to_decide(
    history: Mapping[int, Sequence[Measure]], looks: Sequence[Look], usual: float | None, fewest: float
) -> int | None:
    """About how many replicates would decide a claim, or None if that cannot be told.

    Args:
        history: The measures of each look so far, by its replicates. The first of each is the furthest from a pass.
        looks: Those of the latest look. One may know the rate of its own intervals.
        usual: The planner's figure for a true claim, if it has one.
        fewest: No verdict comes before this many.
    """
    if not history:
        return math.ceil(max(usual, fewest)) if usual else None
    drawn = max(history)
    undecided = [measure for measure in history[drawn] if measure.verdict == "inconclusive"]
    if not undecided or _has_stalled(history) or any(each.is_blinded(surely=False) for each in undecided):
        return None
    own_rate = (look.foresee() for look in looks if any(measure is undecided[0] for measure in look.measures))
    needed = next(own_rate, None) or _for_all(undecided, drawn, usual)
    return None if needed > _MOST_AFFORDABLE else int(rounded_up(max(needed, fewest, 1.1 * drawn)))


def replicates_to_pass(
    measures_at: Callable[[int], Sequence[Measure]], drawn: int, most: float = _MOST_AFFORDABLE
) -> float:
    """For `Look.foresee`: where the measures would pass, from what each count would give if no estimate erred."""
    count = drawn
    while verdict_of(measures_at(count)) != "pass":
        count = math.ceil(_SEARCH_STEP * count)
        if count > most:
            return math.inf
    return count * _SEARCH_STEP


def _for_all(undecided: Sequence[Measure], drawn: int, usual: float | None) -> float:
    """The replicates for the first of these measures to refute the claim, or else for all of them to pass."""
    refuting = []
    certifying = []
    for measure in undecided:
        claimed = _claimed_value(measure)
        if claimed is None and measure.leans_to_fail:
            refuting.append(_if_estimate_stays(measure, drawn))
        elif claimed is None:
            certifying.append(_if_estimate_stays(measure, drawn))
        elif usual and drawn < usual and (measure.interval.exact or drawn < _FEWEST_TO_TELL):
            certifying.append(usual)
        else:
            certifying.append(_if_true(measure, claimed, drawn))
    return min(refuting) if refuting else max(certifying) or math.inf


def _claimed_value(measure: Measure) -> float | None:
    """The value that the claim states for a measure, if its interval still holds that and the limits leave it room."""
    interval = measure.interval.rough or measure.interval
    stated = measure.stated if any(map(math.isfinite, measure.stated)) else [(measure.at_least + measure.at_most) / 2]
    held = [value for value in stated if interval.lower <= value <= interval.upper and math.isfinite(value)]
    claimed = min(held, key=lambda value: abs(value - interval.estimate), default=math.nan)
    return claimed if measure.at_least < claimed < measure.at_most else None


def _if_true(measure: Measure, claimed: float, drawn: int) -> float:
    """The replicates for a measure to pass, if the claimed value is the true one."""
    interval = measure.interval
    room = min(measure.at_most - claimed, claimed - measure.at_least)
    reach = max(reach for _, reach in replace(measure, interval=interval.rough or interval).sides())
    plain = max(_to_narrow(measure, drawn, _OWN_ERROR * reach / room), 2)
    # A rough interval lacks the widening that heavy tails will still bring then.
    kurtosis = min(max(interval.needs / EFFECTIVE_REPLICATES, 1), 1e15) if interval.withheld else 1
    count = math.ceil(min(plain, 1e15))
    widening = widened_quantile(count, kurtosis, _USUAL_LEVEL) / widened_quantile(count, 1, _USUAL_LEVEL)
    return max(plain * float(widening) ** 2, interval.needs)


def _if_estimate_stays(measure: Measure, drawn: int) -> float:
    """The replicates to decide a measure whose estimate stays put. It is inf if that is too near a limit to tell."""
    interval = measure.interval
    if interval.withheld and interval.rough:
        return max(interval.needs, _if_estimate_stays(replace(measure, interval=interval.rough), drawn))
    if interval.withheld:
        return interval.needs
    if measure.width_ratio > _STANDARD_ERRORS and not _is_unseen(measure):
        return math.inf
    return _to_narrow(measure, drawn, measure.width_ratio)


def _to_narrow(measure: Measure, drawn: int, factor: float) -> float:
    """A width falls as one over the root of the replicates, but as one over their number while a count stays 0."""
    return drawn * min(factor, 1e100) ** (1 if _is_unseen(measure) else 2)


def _is_unseen(measure: Measure) -> bool:
    """Whether a measure counts an event, or the opposite of one, that has not happened yet."""
    interval = measure.interval
    return interval.method == CLOPPER_PEARSON and interval.estimate in (interval.lower, interval.upper)


def _has_stalled(history: Mapping[int, Sequence[Measure]]) -> bool:
    """Whether the deciding interval has stopped narrowing, as it does where most of it is a baseline's own noise."""
    drawn = max(history)
    earlier = [count for count in history if 4 * count <= drawn]
    deciding = history[drawn][0]
    if drawn < _FEWEST_TO_STALL or not earlier or deciding.interval.withheld:
        return False
    width = deciding.interval.upper - deciding.interval.lower
    before = [measure.interval for measure in history[max(earlier)] if measure.name == deciding.name]
    return any(width > _STALLED * (interval.upper - interval.lower) > 0 for interval in before)
