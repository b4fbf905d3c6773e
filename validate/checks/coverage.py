"""Do confidence intervals cover as often as they say?"""

import math
from typing import Unpack

import numpy as np
from scipy import special

from esseen.arguments import fraction, number
from esseen.checks._shared import around, degrees_of_freedom, near_nominal, proportion, strictly
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.coverage import limits_of, misses
from esseen.stats.figure import Figure
from esseen.stats.measure import Look
from esseen.stats.planning import Cost, Plan
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study

_DEFAULT_TOLERANCE = 0.25
_SHOWN = 100
_PLAN = Plan(lambda reach: reach.relative(1 - (reach.p or 0.95)))


@check(_PLAN)
def coverage(
    study: Study,
    level: float = 0.95,
    *,
    tolerance: float | None = None,
    at_least: float | None = None,
    conservative: bool = False,
    df: PerSize | None = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the intervals miss the truth at the rate 1 - level, within a fraction `tolerance` (0.25) of it.

    Exact. The intervals are the subject's `lower` and `upper` (one of them for a one-sided interval), or else estimate
    +/- q se, with q from the normal law or from Student's with `df` degrees of freedom.

    `df` is a number or a function of the size. If it differs for each replicate, return `lower` and `upper`.

    Args:
        at_least: In place of `tolerance`, the claim is that the intervals cover at least this often.
        conservative: Missing less often than nominal is allowed.
        strict: Any proved difference from `level` refutes the claim, or if `conservative` any shortfall.
    """
    nominal = 1 - fraction("level", level)
    slack = _DEFAULT_TOLERANCE if tolerance is None else number("tolerance", tolerance, above=0)
    if at_least is not None:
        if tolerance is not None:
            raise UsageError("at_least= takes the place of tolerance=. Give one of the two.")
        slack = float(f"{(1 - fraction('at_least', at_least)) / nominal - 1:.12g}")
        conservative = True

    def look(look_level: float, sample: Sample) -> Look:
        freedom = degrees_of_freedom(sample, df)
        limits = limits_of(sample.fields, level, freedom)
        if not limits:
            raise UsageError(
                "coverage needs intervals. Return a mapping with 'lower' and 'upper', or 'estimate' and 'se'."
            )
        miss_rate = proportion(sample, misses(limits, sample.truth, sample.rounding), look_level)
        # The figure has one truth for all intervals.
        truth = float(sample.centred().truth)
        lower, upper = (end - (sample.truth - truth) for end in limits)
        width = float((upper - lower).mean())
        made = "drawn" if "lower" in sample or "upper" in sample else "built from se"

        def figure() -> Figure:
            with np.errstate(all="ignore"):
                # One-sided intervals have no width, and are ranked by how far they clear the truth.
                reach = np.maximum(lower - truth, truth - upper) / np.where(
                    np.isfinite(upper - lower), upper - lower, 1
                )
            shown = np.argsort(reach)[np.linspace(0, len(reach) - 1, min(_SHOWN, len(reach))).astype(int)]
            return Figure("intervals", {"lower": lower[shown], "upper": upper[shown]}, {"truth": truth})

        measure = near_nominal("the miss rate", miss_rate, nominal, slack, conservative)
        remark = f"Of the intervals {made}, {1 - miss_rate.estimate:.2%} cover. Their mean width is {width:.4g}."
        if not miss_rate.lower <= nominal <= miss_rate.upper:
            remark += _against_the_errors(sample, width, level)
        return Look([measure], figure, remark, bounds=2)

    they_cover = f"the intervals{sentences.with_freedom(df)} cover the truth"

    def claim(allowed: float) -> str:
        fewest, most = around(nominal, allowed, conservative)
        return f"{they_cover} {sentences.percent_limits(1 - most, 1 - fewest)} of the time"

    cost = Cost(_PLAN, slack, level, loosest=0.5 / nominal)
    exactly = f"{they_cover} {'at least ' if conservative else ''}{sentences.percent(level)} of the time"
    return Claim(study, "coverage", claim, strictly(look, strict, exactly), slack, options, cost)


@np.errstate(all="ignore")
def _against_the_errors(sample: Sample, width: float, level: float) -> str:
    """The two usual causes of a wrong coverage, by their sizes: the standard error, and a bias."""
    if "estimate" not in sample or not 0 < (sd := float(sample.error.std())) < math.inf:
        return ""
    if "se" in sample:
        name = "The root mean square se"
        se = math.sqrt(np.square(sample["se"]).mean())
    else:
        name = "The se that this width implies"
        se = width / 2 / special.ndtri((1 + level) / 2)
    bias = f"The bias is {sample.error.mean() / sd:.2g} sd."
    return f" {name} is {se / sd:.3g} times the sd of the errors. {bias}" if math.isfinite(se) else f" {bias}"
