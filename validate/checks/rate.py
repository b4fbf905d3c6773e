"""Does the error fall at the stated rate?"""

import functools
import math
from collections.abc import Callable
from typing import Unpack

import numpy as np

from esseen.arguments import number
from esseen.checks import _slopes
from esseen.checks._shared import sizes_up_to, within
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import LARGE_PROBE, Cost, Plan, Reach
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_PLAN = Plan(Reach.slope, is_asymptotic=True, first_probe=LARGE_PROBE)


@check(_PLAN)
def rate(
    study: Study,
    exponent: float | Callable[[float], float],
    p: float = 2,
    *,
    tolerance: float = 0.05,
    at_least: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that (mean |error|^p)^(1/p) scales as size^exponent, within `tolerance` in the slope. Asymptotic.

    The slope is fitted on the top 16-fold range of sizes. It cannot see a wrong constant. An error that has nearly
    stopped falling between the last two sizes refutes the claim, whatever the fit.

    Args:
        exponent: A number, or a rate function such as `lambda t: np.sqrt(np.log(t) / t)`.
        at_least: A steeper slope passes too.
    """
    tolerance = number("tolerance", tolerance, above=0)
    p = number("p", p, above=0)
    sizes = _slopes.window(sizes_up_to(study, "rate", options.get("at"), 2))
    weights = _slopes.weights(sizes)
    if callable(exponent):
        function = exponent
        slope = float(
            weights @ np.log([number(f"The rate at size {size:g}", function(size), above=0) for size in sizes])
        )
    else:
        slope = number("exponent", exponent)
        function = functools.partial(pow, exp=slope)
    last_stated = math.log(function(sizes[-1]) / function(sizes[-2]), sizes[-1] / sizes[-2])
    stated = -math.inf if at_least and slope <= 0 else slope, math.inf if at_least and slope > 0 else slope

    def look(level: float, *samples: Sample) -> Look:
        refusal = _slopes.refusal(samples)
        if refusal:
            return refusal
        for_last = level * _slopes.LAST_SLOPE_SHARE
        interval, norms = _slopes.norm_slope(study, samples, weights, p, level - for_last)
        sides = _slopes.still_falling(
            sizes,
            norms,
            last_stated + tolerance,
            lambda last: _slopes.norm_slope(study, samples[-2:], last, p, for_last)[0],
        )

        def figure() -> Figure:
            errors = [_slopes.norm_with_noise(sample, p) for sample in samples]
            return _slopes.slope_figure(sizes, errors, function, tolerance, f"L{p:g} error")

        measure = Measure("the slope", interval, *within(stated, tolerance), stated=stated, per_tolerance=1)
        return Look([measure], figure, _slopes.local_slopes(sizes, norms), side_claims=sides, bounds=2)

    def claim(slack: float) -> str:
        limits = sentences.limits(*within(stated, slack))
        start = sentences.sized(sizes[0], study.size_name)
        return f"from {start} to {sizes[-1]:g} the fitted exponent of the L{p:g} error is {limits}"

    # The plan is for a 16-fold range in three sizes.
    cost = Cost(_PLAN, tolerance / math.sqrt(2 * math.log(4) ** 2 * float(weights @ weights)))
    return Claim(study, "rate", claim, look, tolerance, options, cost, sizes=sizes)
