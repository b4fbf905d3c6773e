"""Does the error shrink as the size grows?

At the top size, the median error is taken as the distance from zero to the middle 4% of errors.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import scipy

from esseen import intervals
from esseen.arguments import fraction, number
from esseen.checks._shared import errors_beyond, proportion, sizes_up_to
from esseen.checks._slopes import is_rounding
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.needed import replicates_to_pass
from esseen.stats.planning import Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_QUANTILES = (0.5, 0.9)
_DEFAULT_FACTOR = 0.75
_ROOT_N_FACTOR = 0.5
# Not the median itself, which errors with a gap at zero leave anywhere in that gap.
_CENTRE = (0.48, 0.52)
# At the default factor, a median below this share of the 0.9 quantile need not shrink, nor need so few gross errors.
_SMALL = 1 / 12
_FEW_GROSS_ERRORS = 0.005
_INTERVALS = 9
_MOST_FORESEEN = 2**19
_ON_A_GRID = (
    "Many errors have one and the same size. If the estimate lies on a grid, as a share does, these sizes may be too "
    "small for its quantiles to move. Take larger ones, or judge the RMSE with rate."
)


@check()
def consistency(
    study: Study,
    *,
    tolerance: float = _DEFAULT_FACTOR,
    within: float | None = None,
    probability: float | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the error shrinks by the factor `tolerance` over a fourfold size.

    That holds of the 0.9 quantile of |error|; of the median |error| and the median error, unless they are below a
    twelfth of that quantile; and of the share of gross errors, unless that is below 0.5%. A gross error is more than
    twice the 0.9 quantile at the smaller size.

    No finite run can decide a limit, so this compares the top size with the one nearest a quarter of it. If their ratio
    is r, the factor is tolerance^(log r / log 4). It is exact and needs no moments.

    With `within` and `probability` the claim is instead that P(|error| <= within) >= probability at the top size.
    """
    if within is not None or probability is not None:
        if within is None or probability is None:
            raise UsageError("consistency takes within= and probability= together. Give both or neither.")
        return _concentration(study, number("within", within, above=0), fraction("probability", probability), options)
    tolerance = fraction("tolerance", tolerance)
    *smaller, top = sizes_up_to(study, "consistency", options.get("at"), 2)
    earlier = min(smaller, key=lambda size: abs(math.log(4 * size / top)))
    fourfolds = math.log(top / earlier, 4)

    def look(whole_level: float, *samples: Sample) -> Look:
        level = whole_level / _INTERVALS
        if is_rounding(samples[1]) and _of_errors(samples[1]).error.any():
            return Look([], advice="The errors are at rounding level, so they cannot shrink. Use close.", hopeless=True)
        samples = tuple(map(_of_errors, samples))
        quantiles = [
            [intervals.order_statistics(np.abs(sample.error), p, level, sample.failed) for sample in samples]
            for p in _QUANTILES
        ]
        headroom = _DEFAULT_FACTOR**-fourfolds
        small = quantiles[1][1].map(lambda size: headroom * _SMALL * size)
        gross = [_share_beyond(sample, quantiles[1][0].map(lambda size: 2 * size), level) for sample in samples]
        offsets = _offsets(samples[0], samples[1], level)
        changes = {
            "the median |error|": (_larger(quantiles[0][0], small), quantiles[0][1]),
            "the 0.9 quantile of |error|": (quantiles[1][0], quantiles[1][1]),
            "the median error": (_larger(offsets[0], small), offsets[1]),
            "the share of gross errors": (
                gross[0].map(lambda share: max(share, headroom * _FEW_GROSS_ERRORS)),
                gross[1],
            ),
        }
        measures = [
            Measure(
                f"the factor on {name} for a fourfold size",
                _factor(before, after, fourfolds),
                at_most=tolerance,
                per_tolerance=1,
            )
            for name, (before, after) in changes.items()
        ]
        remark = _on_a_refutation(measures[:2], quantiles)
        rows = [
            (p, size, quantile.estimate, quantile.lower, quantile.upper)
            for p, pair in zip(_QUANTILES, quantiles, strict=True)
            for size, quantile in zip((earlier, top), pair, strict=True)
        ]
        columns = dict(zip(("quantile", "size", "error", "lower", "upper"), zip(*rows, strict=True), strict=True))
        return Look(
            measures,
            lambda: Figure("shrinkage", columns, {"factor": tolerance**fourfolds}),
            remark,
            # No limit of a measure rests on more than 5 of the 18 limits of the intervals.
            bounds=3,
            foresee=lambda: _foreseen(samples, measures, fourfolds, lambda *ideal: look(whole_level, *ideal).measures),
        )

    def claim(factor: float) -> str:
        return (
            f"from {sentences.sized(earlier, study.size_name)} to {top:g} the typical error shrinks to "
            f"{sentences.percent(factor)} or less for a fourfold size, as do any sizeable offset and share of "
            "gross errors"
        )

    cost = Cost(loosest=1.0)
    return Claim(study, "consistency", claim, look, tolerance, options, cost, sizes=[earlier, top])


def _on_a_refutation(measures: Sequence[Measure], quantiles: Sequence[Sequence[Interval]]) -> str:
    """What may explain that a quantile of |error| does not shrink enough. Each is given at both sizes."""
    for measure, (before, after) in zip(measures, quantiles, strict=True):
        if measure.verdict == "fail" and (before.lower == before.upper or after.lower == after.upper):
            return _ON_A_GRID
    if any(measure.verdict == "fail" and measure.interval.upper < 1 for measure in measures):
        return "The error does shrink. For a rate n^-r, give a tolerance= between 4^-r and 1."
    return ""


def _of_errors(sample: Sample) -> Sample:
    """The sample of the errors, in which an estimate that is the truth but for rounding has none."""
    return replace(sample, fields={"estimate": sample.rounding.excess(sample.estimate, sample.truth)}, stated_truth=0.0)


def _foreseen(
    samples: Sequence[Sample], seen: Sequence[Measure], fourfolds: float, measure: Callable[..., Sequence[Measure]]
) -> float | None:
    """The replicates for a pass if the errors keep one symmetric shape, and shrink by a factor that no interval denies.

    That factor is first taken to be the usual one for the tolerance, and otherwise the one seen.
    """
    scales = [float(scipy.stats.gmean(np.quantile(np.abs(each.error), _QUANTILES))) for each in samples]
    if samples[0].replicates > _MOST_FORESEEN // 4 or not all(0 < scale < math.inf for scale in scales):
        return None
    tolerance = seen[0].at_most
    least = max(each.interval.lower for each in seen)
    factors = tolerance ** math.log(_ROOT_N_FACTOR, _DEFAULT_FACTOR), (scales[1] / scales[0]) ** (1 / fourfolds)
    factor = next((each for each in factors if least <= each < tolerance), None)
    if not factor:
        return None
    pooled = np.concatenate([each.error / scale for each, scale in zip(samples, scales, strict=True)])
    shape = np.sort(np.concatenate([pooled, -pooled]))

    def measures_at(count: int) -> Sequence[Measure]:
        errors = np.interp(np.linspace(0, len(shape) - 1, count), np.arange(len(shape)), shape)
        pair = errors, errors * factor**fourfolds
        return measure(*(Sample(None, {"estimate": each}, np.ones(count, bool), 0.0, 1) for each in pair))

    return replicates_to_pass(measures_at, samples[0].replicates, _MOST_FORESEEN)


def _offsets(earlier: Sample, top: Sample, level: float) -> tuple[Interval, Interval]:
    """|median error| at the earlier size, and at the top size the distance from zero to the middle 4% of errors."""
    median = intervals.order_statistics(earlier.error, 0.5, level, earlier.failed)
    low, high = (intervals.order_statistics(top.error, p, level, top.failed) for p in _CENTRE)
    negated = Interval(-high.estimate, -high.upper, -high.lower, high.method)
    return median.absolute(), _larger(low, negated).map(lambda offset: max(offset, 0.0))


def _larger(first: Interval, second: Interval) -> Interval:
    ends = max(first.lower, second.lower), max(first.upper, second.upper)
    return Interval(max(first.estimate, second.estimate), *ends, first.method)


def _share_beyond(sample: Sample, threshold: Interval, level: float) -> Interval:
    """The share of |errors| above a threshold that is known only within limits, each taken at its worst."""
    sizes = np.abs(sample.error)
    likely, fewest, most = (
        proportion(sample, sizes > end, level) for end in (threshold.estimate, threshold.upper, threshold.lower)
    )
    return Interval(likely.estimate, fewest.lower, most.upper, likely.method)


def _factor(before: Interval, after: Interval, fourfolds: float) -> Interval:
    """The ratio of two sizes of error for each fourfold growth. An error that is exactly zero has shrunk enough."""

    def ratio(top: float, bottom: float) -> float:
        if top <= 0:
            return 0.0
        with np.errstate(over="ignore"):
            # Errors on a grid can have just the factor allowed, which rounding must not turn into a refutation.
            return float(f"{np.power(top / bottom, 1 / fourfolds):.12g}") if bottom > 0 else math.inf

    ends = ratio(after.lower, before.upper), ratio(after.upper, before.lower)
    return Interval(ratio(after.estimate, before.estimate), *ends, after.method)


def _concentration(study: Study, within: float, probability: float, options: Options) -> Claim:
    def look(level: float, sample: Sample) -> Look:
        share = proportion(sample, ~errors_beyond(sample, within), level)
        return Look([Measure(f"the share within {within:g}", share, at_least=probability)], bounds=2)

    claim = f"the error is within {within:g} with probability at least {probability:g}"
    return Claim(study, "consistency", claim, look, 0.0, options)
