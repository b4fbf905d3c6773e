"""Does an SDE scheme have the stated strong or weak order?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, number, one_of
from esseen.checks import _slopes
from esseen.checks._shared import sizes_up_to, within
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import LARGE_PROBE, MEAN, Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_PLAN = replace(MEAN, first_probe=LARGE_PROBE)
_UNRESOLVED = "The mean error is lost in the noise at some step count. Use fewer steps, where it is larger."


@check()
def order(
    study: Study,
    value: float,
    kind: str = "strong",
    *,
    tolerance: float = 0.1,
    at_least: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that mean |error| ("strong") or |mean error| ("weak") scales as steps^-value, within `tolerance`.

    The sizes are step counts, as in `Study.coupled`; the top 16-fold range of them is fitted. Asymptotic. The order's
    interval includes the noise of every point, so errors that drown in it end as inconclusive, not as a failure.
    An error that has nearly stopped falling between the last two step counts refutes the claim, whatever the fit.

    Args:
        at_least: A higher order passes too.
    """
    value = number("value", value)
    tolerance = number("tolerance", tolerance, above=0)
    strong = one_of("kind", kind, ("strong", "weak")) == "strong"
    sizes = _slopes.window(sizes_up_to(study, "order", options.get("at"), 2))
    if any(size % 1 for size in sizes):
        raise UsageError(f"order takes the sizes as numbers of steps, but they are {sizes}. Use horizon / step.")
    weights = -_slopes.weights(sizes)
    highest = math.inf if at_least else value

    def slope_of(samples: Sequence[Sample], slope_weights: Floats, level: float) -> tuple[Interval, list[float]]:
        """The weighted sum of the log errors, and those errors."""
        if strong:
            return _slopes.norm_slope(study, samples, slope_weights, 1, level)
        means = [intervals.widened_student(sample.error, level / len(samples)).absolute() for sample in samples]
        return _order_of_means(means, slope_weights), [mean.estimate for mean in means]

    def look(level: float, *samples: Sample) -> Look:
        refusal = _slopes.refusal(samples)
        if refusal:
            return refusal
        for_last = level * _slopes.LAST_SLOPE_SHARE
        interval, estimates = slope_of(samples, weights, level - for_last)
        sides = _slopes.still_falling(
            sizes, estimates, tolerance - value, lambda last: slope_of(samples[-2:], last, for_last)[0]
        )

        def figure() -> Figure:
            errors = [_slopes.with_noise(np.abs(sample.error) if strong else sample.error) for sample in samples]
            return _slopes.slope_figure(
                sizes, errors, lambda steps: math.pow(steps, -value), tolerance, f"{kind} error"
            )

        measure = Measure(
            f"the {kind} order",
            interval,
            *within((value, highest), tolerance),
            stated=(value, highest),
            per_tolerance=1,
        )
        advice = _UNRESOLVED if not strong and math.isinf(interval.upper - interval.lower) else ""
        return Look(
            [measure], figure, _slopes.local_slopes(sizes, estimates), advice, side_claims=sides, bounds=1 + strong
        )

    def claim(slack: float) -> str:
        limits = sentences.limits(*within((value, highest), slack))
        towards = ", towards the scheme's own limit" if study.kind.is_self_compared else ""
        return f"from {sizes[0]:g} to {sizes[-1]:g} steps the fitted {kind} order is {limits}{towards}"

    return Claim(study, "order", claim, look, tolerance, options, Cost(_PLAN), sizes=sizes)


def _order_of_means(means: Sequence[Interval], weights: Floats) -> Interval:
    """Each mean enters at its worst end. The delta method would be wrong where a mean is close to zero."""
    used = np.abs(weights) > 1e-12
    weights = weights[used]
    estimates, lower, upper = np.array([(mean.estimate, mean.lower, mean.upper) for mean in means])[used].T
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, least, most = (
            float(weights @ np.log(ends))
            for ends in (estimates, np.where(weights > 0, lower, upper), np.where(weights > 0, upper, lower))
        )
    withheld = [mean for mean in means if mean.withheld]
    if withheld:
        return intervals.withhold(estimate, withheld[0].withheld, max(mean.needs for mean in withheld))
    return replace(means[0], estimate=estimate, lower=least, upper=most, rough=None)
