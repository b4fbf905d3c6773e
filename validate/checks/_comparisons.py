"""The looks that compare a measure of two methods: pair by pair, or from an interval for each.

Apart, each interval has half of the level. That holds however the rows of one method depend on those of the other.
"""

import math

import numpy as np
from numpy.typing import NDArray

from esseen import intervals
from esseen.arguments import Floats
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.clipping import CLIPPED, CLIPPED_SHARE, least_mean
from esseen.stats.measure import Look, Measure

Events = NDArray[np.bool_]

_ROUNDING = 1e-12


def ratio(name: str, first: Floats, second: Floats, power: float, level: float, margin: float, paired: bool) -> Look:
    """Compare two means, each raised to a power. A pair's influence on their log ratio is x / mean x - y / mean y."""
    means = float(first.mean()), float(second.mean())
    if not all(0 < mean < math.inf for mean in means):
        return Look([], advice=f"One of the {name} is 0 or infinite, so they have no ratio.", hopeless=True)
    log_ratio = math.log(means[0] / means[1])
    own_level = level * (1 - CLIPPED_SHARE)
    alike = ""
    if paired:
        influence = first / means[0] - second / means[1]
        logs = _mean(influence, log_ratio, own_level, 1.0)
        alike = _alike(influence, log_ratio, margin)
    else:
        logs = _difference(_log_of_mean(first, own_level / 2), _log_of_mean(second, own_level / 2))
    interval = logs.map(lambda log: math.exp(min(power * log, 700)))
    if interval.withheld:
        lower = _least_ratio(first, second, level * CLIPPED_SHARE / 2, (1 + margin) ** (1 / power)) ** power
        if lower > 1 + margin:
            interval = Interval(interval.estimate, lower, math.inf, CLIPPED, exact=False)
    measure = Measure(f"the ratio of the {name}", interval, at_most=1 + margin, stated=(0, 1), per_tolerance=1)
    remark = f"The {name} are {means[0] ** power:.4g} and {means[1] ** power:.4g}."
    return Look([measure], remark=remark, bounds=2, obstacle=alike, hopeless=bool(alike))


def bias(first: Floats, second: Floats, level: float, margin: float, paired: bool) -> Look:
    """Compare the sizes of two mean errors."""
    unit = float(np.abs(first).max())
    alike = ""
    if paired:
        apart, together = (
            _mean(each, float(each.mean()), level / 2, unit) for each in (first - second, first + second)
        )
        excess = _excess_in_size(apart, together)
        alike = _alike((first - second) / (unit or 1), apart.estimate / (unit or 1), margin)
    else:
        excess = _difference(*(_mean(each, float(each.mean()), level / 2, unit).absolute() for each in (first, second)))
    measure = Measure(
        "the excess in the size of the bias", excess, at_most=margin, stated=(-math.inf, 0), per_tolerance=1
    )
    remark = f"The biases are {first.mean():.4g} and {second.mean():.4g}."
    return Look([measure], remark=remark, obstacle=alike, hopeless=bool(alike))


def coverage(
    first: Events, second: Events, trials: tuple[int, int], nominal: float, level: float, margin: float, paired: bool
) -> Look:
    """Compare the distances of two coverages from the nominal one. `trials` count the failed replicates too."""
    if paired:
        apart = _net(first, second, trials[0], level / 2)
        # Where a miss of both is rare, the sum of the two rates is best known from the counts of misses.
        either, both = (_share(each, trials[0], level / 4) for each in (~(first & second), ~(first | second)))
        ends = [2 - 2 * nominal - getattr(either, end) - getattr(both, end) for end in ("estimate", "upper", "lower")]
        excess = _excess_in_size(apart, Interval(ends[0], ends[1], ends[2], both.method))
    else:
        shares = _share(first, trials[0], level / 2), _share(second, trials[1], level / 2)
        excess = _difference(*(each.map(lambda share: share - nominal).absolute() for each in shares))
    name = f"the excess in the distance of the coverage from {sentences.percent(nominal)}"
    measure = Measure(name, excess, at_most=margin, stated=(-1, 0), per_tolerance=1)
    return Look([measure], remark=f"The coverages are {first.mean():.2%} and {second.mean():.2%}.")


def power(first: Events, second: Events, trials: tuple[int, int], level: float, margin: float, paired: bool) -> Look:
    """Compare two rates of rejection. `trials` count the failed replicates too."""
    if paired:
        gain = _net(first, second, trials[0], level)
    else:
        gain = _difference(_share(first, trials[0], level / 2), _share(second, trials[1], level / 2))
    remark = f"The powers are {first.mean():.4g} and {second.mean():.4g}. Neither test's size is judged."
    return Look(
        [Measure("the gain in power", gain, at_least=0 - margin, stated=(0, 1), per_tolerance=1)],
        remark=remark,
        bounds=2,
    )


def median_error(first: Floats, second: Floats, trials: tuple[int, int], level: float, margin: float) -> Look:
    """Compare the medians of two sizes of error, from order statistics. `trials` count the failed replicates too."""
    own, other = (
        intervals.order_statistics(sizes, 0.5, level / 2, count - len(sizes))
        for sizes, count in zip((first, second), trials, strict=True)
    )
    if not other.estimate:
        return Look([], advice="The second median absolute error is 0, so they have no ratio.", hopeless=True)
    upper = own.upper / other.lower if other.lower > 0 else math.inf
    interval = Interval(own.estimate / other.estimate, max(own.lower, 0) / other.upper, upper, own.method)
    name = "the ratio of the median absolute errors"
    alike = _alike((first - second) / other.estimate, 0, margin) if len(first) == len(second) else ""
    return Look(
        [Measure(name, interval, at_most=1 + margin, stated=(0, 1), per_tolerance=1)],
        remark=f"The median absolute errors are {own.estimate:.4g} and {other.estimate:.4g}.",
        bounds=2,
        obstacle=alike,
        hopeless=bool(alike),
    )


def closeness(first: Floats, second: Floats, failed: int, level: float, margin: float) -> Look:
    """Pitman's closeness of two sizes of error, by the sign test: how often the first is less, where they differ."""
    differ = np.abs(first - second) > _ROUNDING * (first + second)
    if not differ.any():
        return Look([], obstacle="the two methods are equally close wherever both succeed", hopeless=True)
    closer = int(np.count_nonzero(differ & (first < second)))
    interval = intervals.clopper_pearson(closer, int(differ.sum()) + failed, level, failed)
    remark = (
        ""
        if differ.all()
        else f"They are equally close in {1 - differ.mean():.1%} of the data sets, which are left out."
    )
    measure = Measure(
        "the share in which it is closer", interval, at_least=0.5 - margin, stated=(0.5, 1), per_tolerance=1
    )
    return Look([measure], remark=remark, bounds=2)


def _least_ratio(first: Floats, second: Floats, level: float, at_most: float) -> float:
    """A lower limit for the ratio of two means, of which the first may have tails too heavy for an interval."""
    most_of_second = _mean(second, float(second.mean()), level, float(second.mean())).upper
    return at_most * least_mean(first / (at_most * most_of_second), level / 2)


def _log_of_mean(values: Floats, level: float) -> Interval:
    mean = float(values.mean())
    return _mean(values / mean, math.log(mean), level, 1.0)


def _share(events: Events, trials: int, level: float) -> Interval:
    return intervals.clopper_pearson(int(events.sum()), trials, level, trials - len(events))


def _difference(first: Interval, second: Interval) -> Interval:
    estimate = first.estimate - second.estimate
    for each in (first, second):
        if each.withheld:
            return intervals.withhold(estimate, each.withheld, each.needs)
    ends = first.lower - second.upper, first.upper - second.lower
    return Interval(estimate, *ends, first.method, first.exact and second.exact)


def _net(first: Events, second: Events, trials: int, level: float) -> Interval:
    """The probability of the first event alone less that of the second alone, exactly."""
    return _difference(_share(first & ~second, trials, level / 2), _share(second & ~first, trials, level / 2))


def _mean(values: Floats, estimate: float, level: float, unit: float) -> Interval:
    """Two methods may differ by a constant, as two multiples of one standard error do."""
    if np.ptp(values) <= _ROUNDING * unit:
        return Interval(estimate, estimate, estimate, "no variation", exact=False).widened(_ROUNDING * unit)
    return intervals.widened_student(values, level, estimate)


def _alike(differences: Floats, estimate: float, margin: float) -> str:
    same = not margin and np.ptp(differences) <= _ROUNDING and abs(estimate) <= _ROUNDING
    return "the two methods agree wherever both succeed. For a claim that one is no worse, give margin=" if same else ""


def _excess_in_size(apart: Interval, together: Interval) -> Interval:
    """For |a| - |b|, from intervals for a - b and a + b. It is max(min(a - b, a + b), min(b - a, -a - b))."""

    def excess(difference: float, total: float, other_difference: float, other_total: float) -> float:
        return max(min(difference, total), min(-other_difference, -other_total))

    estimate = excess(apart.estimate, together.estimate, apart.estimate, together.estimate)
    withheld = next((each for each in (apart, together) if each.withheld), None)
    if withheld:
        return intervals.withhold(estimate, withheld.withheld, withheld.needs)
    lower = excess(apart.lower, together.lower, apart.upper, together.upper)
    upper = excess(apart.upper, together.upper, apart.lower, together.lower)
    return Interval(estimate, lower, upper, together.method, together.exact)
