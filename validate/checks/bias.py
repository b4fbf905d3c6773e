"""Is the bias of the estimator small?"""

from dataclasses import replace
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, number
from esseen.checks._constants import Constant, constant_of
from esseen.checks._controls import ASSUMPTION, Controlled, controlled_mean, remark_on
from esseen.checks._runs import about_draws
from esseen.checks._shared import histogram, mean_interval, strictly, student
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import MEAN, Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_DEFAULT_TOLERANCE = 0.05
_SHARE_OF_TRUTH = 0.01
# At the looks where a pass first comes in reach, this much of the tolerance is one or two standard errors.
_LEANING = 1 / 6
_GROSS = 0.2
_SMALL_TRUTH = (
    "The truth is small beside the spread, and without tolerance= the bias must be within its size. For a limit in "
    "standard deviations alone, give tolerance=0.05."
)


@check(MEAN)
def bias(
    study: Study,
    *,
    tolerance: float | None = None,
    absolute: bool = False,
    relative: bool = False,
    support: tuple[float, float] | None = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that |mean error| is at most `tolerance` (0.05) standard deviations of the estimate. Asymptotic.

    A wide spread can hide a large bias. So without `tolerance`, the limit is the size of a nonzero truth if that is
    less. A bias that is proved to exceed 1% of the truth refutes the claim too, and a pass waits while the measured
    bias is well beyond that.

    Args:
        absolute: The tolerance is in the estimate's own units.
        relative: The tolerance is a share of the truth, by default 0.01.
        support: Limits that hold every estimate. With `absolute` or `relative` they make the error rate exact.
        strict: Any proved bias refutes the claim, however small.
    """
    default = _SHARE_OF_TRUTH if relative else _DEFAULT_TOLERANCE
    limit = default if tolerance is None else number("tolerance", tolerance, above=0)
    if absolute and relative:
        raise UsageError("A tolerance is either absolute or relative. Give one of the two.")
    if support is not None and not (absolute or relative):
        raise UsageError("support= serves a tolerance in the estimate's own units. Add absolute=True and tolerance=.")

    def own(amount: str) -> str:
        return sentences.in_unit(amount, study.unit)

    def look(level: float, sample: Sample) -> Look:
        if "truth" in sample and (relative or support):
            raise UsageError("relative= and support= need one truth for all replicates. Return the relative error.")
        sample = sample.centred()
        errors = sample.error
        # Limits are shares of the stated truth, wherever within its own error the truth is taken to lie.
        centre = float(sample.truth)
        truth = float(sample.nominal_truth)
        if relative and not truth:
            raise UsageError("A bias cannot be relative to a truth of 0. Give absolute=True and tolerance=.")
        watches_share = tolerance is None and not relative and truth != 0
        level /= 1 + watches_share
        controlled = None if support else controlled_mean(sample, sample.estimate, level)

        constant = None if support else constant_of(sample, level, near=centre)

        def in_own_units() -> intervals.Interval:
            interval = constant.mean() if constant else mean_interval(sample, level, support, controlled)
            return interval.map(lambda mean: mean - centre)

        def as_share() -> Measure:
            interval = in_own_units().map(lambda bias: bias / abs(truth))
            most = limit if relative else _SHARE_OF_TRUTH
            return Measure("the bias as a share of the truth", interval, -most, most, stated=(0, 0), per_tolerance=1)

        if relative:
            measure = as_share()
            unit = abs(truth)
        elif absolute:
            name = sentences.measured_in("the bias", study.unit)
            measure = Measure(name, in_own_units(), -limit, limit, stated=(0, 0), per_tolerance=1)
            unit = 1.0
        elif constant:
            measure = _of_constant(sample, constant, limit)
            unit = 0.0
        else:
            interval, unit = _in_standard_deviations(sample, level, limit, controlled)
            measure = Measure(
                "the bias in standard deviations", interval, -limit, limit, stated=(0, 0), per_tolerance=1
            )

        is_held_to_truth = watches_share and abs(truth) < limit * unit

        def detail(most: float) -> str:
            if relative:
                return own(f"within {most * unit:.4g}")
            if is_held_to_truth and most == limit:
                return own(f"and within the size of the truth, {abs(truth):.4g}")
            share = f"{sentences.percent(most * unit / abs(truth), 3 if absolute else 2)} of the truth" if truth else ""
            return share if absolute else own(f"about {most * unit:.3g}") + (share and f", or {share}")

        found = Look(
            [measure],
            lambda: histogram(sample.pooled().error, "estimate - truth", truth=0.0, mean=float(errors.mean())),
            remark=remark_on(sample, controlled),
            detail=lambda most: ", ".join(filter(None, [detail(most), ASSUMPTION * bool(controlled)])),
            bounds=2 * (1 + watches_share),
        )
        if not watches_share:
            return found
        share = as_share()
        in_units = own(f"{_SHARE_OF_TRUTH * abs(truth):.4g}")
        found = replace(
            found,
            side_claims={f"the bias is within 1% of the truth, or within {in_units}": share},
            premature=(abs(share.interval.estimate) - _SHARE_OF_TRUTH) * abs(truth) > _LEANING * limit * unit,
        )
        if not is_held_to_truth:
            return found
        # A wider tolerance moves both limits by the same amount, in the estimate's units.
        whole_truth = replace(share, at_least=-1.0, at_most=1.0, per_tolerance=unit / abs(truth))
        return replace(found, measures=[measure, whole_truth], advice=_SMALL_TRUTH)

    def claim(most: float) -> str:
        within = f"{sentences.percent(most)} of the truth" if relative else f"{most:.6g}{'' if absolute else ' sd'}"
        return f"the bias is within {own(within) if absolute else within}"

    cost = Cost(None if support else MEAN, None if absolute or relative else limit)
    exact = strictly(look, strict, "the bias is 0")
    return about_draws(Claim(study, "bias", claim, exact, limit, options, cost, is_monotone_in_truth=True))


def _of_constant(sample: Sample, constant: Constant, limit: float) -> Measure:
    truth = float(sample.truth)
    interval = constant.standardised_bias(truth)
    told = ""
    if constant.value != truth:
        told = f"{sample.names[sample.component or 0]} is always {constant.value:.10g}, where the truth is {truth:.10g}"
    return Measure(
        "the bias in standard deviations", interval, -limit, limit, stated=(0, 0), told=told, per_tolerance=1
    )


def _in_standard_deviations(
    sample: Sample, level: float, limit: float, controlled: Controlled | None
) -> tuple[intervals.Interval, float]:
    """The interval for d = mean / sd, and the sd. A standardised error z has the influence z - (d/2)(z^2 - 1).

    For runs, z is that of a run's mean, and the variance within the run adds to its square.
    """
    errors = sample.error
    if errors.min() == errors.max() and not np.any(sample.within):
        return intervals.withhold(0.0 if errors[0] == 0 else np.inf * errors[0], intervals.CONSTANT), 0.0
    unit = float(max(np.abs(errors).max(), np.sqrt(np.max(sample.within))))
    errors = errors / unit
    within = sample.within / unit / unit
    mean = errors.mean()
    spread = float(np.sqrt(errors.var(ddof=1) + np.mean(within)))
    d = float(mean / spread)
    z = (errors - mean) / spread
    of_spread = (z * z + within / spread**2 - 1) / 2
    if controlled:
        d = (controlled.mean - float(sample.truth)) / (unit * spread)
        return intervals.widened_student(
            controlled.influence / (unit * spread) - d * of_spread, level, d
        ), unit * spread

    def of_draws(deviations: Floats) -> Floats:
        standard = deviations / (unit * spread)
        return standard - d * (standard**2 - 1) / 2

    interval = student(sample, z - d * of_spread, level, of_draws, d)
    if interval.withheld and not sample.runs and abs(d) > (tested := max(2 * limit, _GROSS)):
        # At a huge d the influence is all squares, which need many replicates. That d exceeds a modest value needs few.
        beyond = intervals.widened_student(z * np.sign(d) - tested * of_spread, level, abs(d))
        if beyond.lower > tested:
            ends = (tested, np.inf) if d > 0 else (-np.inf, -tested)
            interval = intervals.Interval(d, *ends, beyond.method, exact=False)
    return interval, unit * spread
