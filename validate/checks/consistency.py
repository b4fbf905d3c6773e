"""Does the error shrink as the size grows?"""

import math
from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import fraction, number
from esseen.checks._shared import proportion, sizes_up_to
from esseen.errors import UsageError
from esseen.intervals import Interval
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge
from esseen.verdicts.measure import Figure, Look, Measure
from esseen.verdicts.options import Options

_QUANTILES = (0.5, 0.9)


def consistency(
    study: Study,
    *,
    tolerance: float = 0.75,
    within: float | None = None,
    probability: float | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Claim that the median and the 0.9 quantile of |error| shrink by the factor `tolerance` over a fourfold size.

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

    def look(level: float, *samples: Sample) -> Look:
        quantiles = [
            [intervals.order_statistics(np.abs(sample.error), p, level / 4, sample.failed) for sample in samples]
            for p in _QUANTILES
        ]
        measures = [
            Measure(
                f"the factor on the {p:g} quantile of |error| for a fourfold size",
                _factor(pair[0], pair[1], fourfolds),
                at_most=tolerance,
            )
            for p, pair in zip(_QUANTILES, quantiles, strict=True)
        ]
        rows = [
            (p, size, quantile.estimate, quantile.lower, quantile.upper)
            for p, pair in zip(_QUANTILES, quantiles, strict=True)
            for size, quantile in zip((earlier, top), pair, strict=True)
        ]
        columns = dict(zip(("quantile", "size", "error", "lower", "upper"), zip(*rows, strict=True), strict=True))
        return Look(measures, lambda: Figure("shrinkage", columns, {"factor": tolerance**fourfolds}))

    claim = f"the error shrinks from size {earlier:g} to {top:g}"
    return judge(study, "consistency", claim, look, tolerance=tolerance, sizes=[earlier, top], **options)


def _factor(before: Interval, after: Interval, fourfolds: float) -> Interval:
    """The ratio of two quantiles for each fourfold growth. An error that is exactly zero has shrunk enough."""

    def ratio(top: float, bottom: float) -> float:
        if top <= 0:
            return 0.0
        with np.errstate(over="ignore"):
            return float(np.power(top / bottom, 1 / fourfolds)) if bottom > 0 else math.inf

    ends = ratio(after.lower, before.upper), ratio(after.upper, before.lower)
    return Interval(ratio(after.estimate, before.estimate), *ends, after.method)


def _concentration(study: Study, within: float, probability: float, options: Options) -> Finding:
    def look(level: float, sample: Sample) -> Look:
        share = proportion(sample, np.abs(sample.error) <= within, level)
        return Look([Measure(f"the share within {within:g}", share, at_least=probability, per_tolerance=None)])

    claim = f"the error is within {within:g} with probability at least {probability:g}"
    return judge(study, "consistency", claim, look, tolerance=0.0, **options)
