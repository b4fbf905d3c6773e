"""Is the error normal, as a central limit theorem says?"""

import math
from typing import Unpack

import numpy as np
from scipy import special

from esseen import intervals
from esseen.arguments import Floats, fraction, number, one_of
from esseen.checks._distances import distance_to_normal
from esseen.checks._shared import (
    Scaling,
    distance_measure,
    positive_value,
    standardised,
    variance_interval,
    variance_up_to,
)
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import DISTANCE, LARGE_PROBE, Cost, Plan
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study

_NORMAL_IQR = 2 * special.ndtri(0.75)
# The largest change in Phi(x / s) for a unit change in log s, which is x phi(x) at x = 1.
_DISTANCE_PER_LOG_SCALE = 1 / math.sqrt(2 * math.pi * math.e)
# The tolerance for the variance, over that for the distance.
_VARIANCE_RATIO = 2.5
_PLAN = Plan(
    lambda reach: max(reach.distance(), reach.variance() / _VARIANCE_RATIO), is_asymptotic=True, first_probe=LARGE_PROBE
)


@check(_PLAN)
def normality(
    study: Study,
    variance: PerSize | None = None,
    *,
    scaling: Scaling | None = None,
    tolerance: float = 0.02,
    variance_tolerance: float | None = None,
    spread: str = "variance",
    **options: Unpack[Options],
) -> Claim:
    """Claim that Z = scaling(size) error / sqrt(variance) is standard normal at one size.

    Its Kolmogorov distance must be at most `tolerance` (exact), and its variance within `variance_tolerance` of 1
    (asymptotic; by default 2.5 `tolerance`), since the distance alone passes a 5% error in scale.

    Without `variance`, Z is error / se if the subject returns `se`. Otherwise the claim is only that the error is
    normal about the truth, with whatever spread it has.

    Args:
        scaling: A function of the size, or a number. By default sqrt(size), or 1 for a study without sizes.
        spread: "iqr" takes the spread from the interquartile range, which is exact and needs no moments.
    """
    tolerance = fraction("tolerance", tolerance)
    spread_interval = _iqr_squared if one_of("spread", spread, ("variance", "iqr")) == "iqr" else _variance
    slack = _VARIANCE_RATIO * tolerance
    if variance_tolerance is not None:
        slack = number("variance_tolerance", variance_tolerance, above=0)

    def look(level: float, sample: Sample) -> Look:
        margin = intervals.dkw_margin(sample.replicates, level / 2, sample.failed)
        if variance is None and "se" not in sample:
            return _of_unknown_scale(sample.error, spread_interval(sample.error, sample, level / 2), margin, tolerance)
        z = standardised(sample, variance, scaling)
        name = "the variance of Z" if spread == "variance" else "the squared interquartile scale of Z"
        per_tolerance = _VARIANCE_RATIO if variance_tolerance is None else None
        if spread == "variance":
            squared_scale = variance_up_to(z, level / 2, 1 + slack)
        else:
            squared_scale = _iqr_squared(z, sample, level / 2)
        measures = [
            distance_measure(intervals.dkw(distance_to_normal(z), margin), tolerance),
            Measure(name, squared_scale, 1 - slack, 1 + slack, per_tolerance, stated=(1, 1)),
        ]
        divisor = "its own standard error"
        if variance is not None:
            divisor = f"the root of {positive_value(sample, 'variance', variance):.6g}"

        def detail(allowed: float) -> str:
            most = slack + (per_tolerance or 0) * (allowed - tolerance)
            limits = sentences.limits(max(1 - most, 0), 1 + most)
            return f"Z is the {'scaled ' if variance is not None else ''}error over {divisor}, and {name} is {limits}"

        return Look(measures, lambda: quantile_figure(z, margin), detail=detail, bounds=4)

    def claim(most: float) -> str:
        return f"the CDF of Z is everywhere within {most:g} of the standard normal one"

    cost = Cost(_PLAN if spread == "variance" else DISTANCE, tolerance, loosest=0.5)
    return Claim(study, "normality", claim, look, tolerance, options, cost)


def _variance(values: Floats, sample: Sample, level: float) -> Interval:
    return variance_interval(values, level)


def _iqr_squared(values: Floats, sample: Sample, level: float) -> Interval:
    low, high = (intervals.order_statistics(values, p, level / 2, sample.failed) for p in (0.25, 0.75))
    ranges = Interval(high.estimate - low.estimate, high.lower - low.upper, high.upper - low.lower, low.method)
    return ranges.map(lambda iqr: (max(iqr, 0.0) / _NORMAL_IQR) ** 2)


def _of_unknown_scale(errors: Floats, squared_scale: Interval, margin: float, tolerance: float) -> Look:
    """The distance to the normal law of the true scale, which lies somewhere in the interval for it."""
    estimate = squared_scale.estimate
    z = errors / math.sqrt(estimate) if 0 < estimate < math.inf else errors
    distance = distance_to_normal(z)
    if squared_scale.withheld:
        interval = intervals.withhold(distance, squared_scale.withheld, squared_scale.needs)
    else:
        ratio = (
            max(squared_scale.upper / estimate, estimate / squared_scale.lower) if squared_scale.lower > 0 else math.inf
        )
        limits = intervals.dkw(distance, margin + _DISTANCE_PER_LOG_SCALE * math.log(ratio) / 2)
        interval = Interval(
            distance, limits.lower, limits.upper, f"DKW and {squared_scale.method}", squared_scale.exact
        )
    remark = "No variance= was stated, so only the shape and the centre are judged."
    detail = "Z is the error over its own spread, whatever that is"
    return Look([distance_measure(interval, tolerance)], lambda: quantile_figure(z, margin), remark, detail=detail)


def quantile_figure(z: Floats, margin: float, to_extremes: bool = False) -> Figure:
    """Quantiles with their DKW band: out to where about ten replicates remain, or to the least and the greatest."""
    reach = -special.ndtri(0.5 / len(z)) if to_extremes else min(-special.ndtri(min(10 / len(z), 0.1)), 4.0)
    normal = np.linspace(-reach, reach, 81)
    ordered = np.concatenate([[-np.inf], np.sort(z), [np.inf]])

    def quantiles(shift: float) -> Floats:
        ranks = np.ceil((special.ndtr(normal) + shift) * len(z))
        return np.asarray(ordered[np.clip(ranks, 0, len(z) + 1).astype(int)])

    return Figure(
        "qq", {"normal": normal, "observed": quantiles(0), "lower": quantiles(-margin), "upper": quantiles(margin)}
    )
