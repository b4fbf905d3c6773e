"""Is a quantile the stated one?"""

import math
from typing import Unpack

from esseen.arguments import fraction
from esseen.checks._runs import about_draws
from esseen.checks._shared import histogram, proportion, strictly
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.intervals import order_statistics
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import PROBABILITY, Cost
from esseen.stats.sentences import in_unit
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study


@check(PROBABILITY)
def quantile(
    study: Study,
    p: float,
    value: PerSize,
    *,
    tolerance: float | None = None,
    strict: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that P(X < value) <= p + tolerance and P(X <= value) >= p - tolerance, which allows atoms. Exact.

    The default tolerance is min(0.02 sqrt(p (1 - p)), min(p, 1 - p) / 4). With `strict`, any proved difference
    refutes the claim.
    """
    p = fraction("p", p)
    default = min(0.02 * math.sqrt(p * (1 - p)), min(p, 1 - p) / 4)
    slack = default if tolerance is None else fraction("tolerance", tolerance)

    def look(level: float, sample: Sample) -> Look:
        sample = sample.pooled()
        values = sample.estimate
        stated = float(sample.resolve("value", value))
        excess = sample.rounding.excess(values, stated)
        below, up_to = (proportion(sample, events, level / 2) for events in (excess < 0, excess <= 0))
        measures = [
            Measure("the share below it", below, at_most=p + slack, stated=(0, p), per_tolerance=1),
            Measure("the share up to it", up_to, at_least=p - slack, stated=(p, 1), per_tolerance=1),
        ]

        def figure() -> Figure:
            return histogram(values, "estimate", stated=stated, measured=order_statistics(values, p, level).estimate)

        return Look(measures, figure, detail=in_unit(f"that value is {stated:.10g}", study.unit), bounds=4)

    def claim(most: float) -> str:
        return f"the stated value lies between the {max(p - most, 0):.6g} and {min(p + most, 1):.6g} quantiles"

    exact = strictly(look, strict, f"the stated value is the {p:g} quantile")
    cost = Cost(PROBABILITY, slack, p, loosest=0.5)
    return about_draws(Claim(study, "quantile", claim, exact, slack, options, cost), slack)
