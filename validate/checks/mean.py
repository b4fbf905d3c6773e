"""Does the mean lie within limits?"""

from typing import Unpack

from esseen.checks._controls import ASSUMPTION, controlled_mean, remark_on
from esseen.checks._runs import about_draws
from esseen.checks._shared import mean_interval, stated_limits, within
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.stats import sentences
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import MEAN, Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study


@check(MEAN)
def mean(
    study: Study,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    tolerance: float = 0.0,
    support: tuple[float, float] | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the mean of the estimate lies within the limits, each widened by `tolerance`.

    The error rate is asymptotic, or exact if `support` gives limits that hold every estimate.
    """
    allowed, stated = stated_limits("mean", at_least, at_most, tolerance)

    def look(level: float, sample: Sample) -> Look:
        controlled = None if support else controlled_mean(sample, sample.estimate, level)
        name = sentences.measured_in("the mean", study.unit)
        measure = Measure(
            name, mean_interval(sample, level, support, controlled), *allowed, stated=stated, per_tolerance=1
        )
        return Look([measure], remark=remark_on(sample, controlled), detail=ASSUMPTION * bool(controlled), bounds=2)

    def claim(slack: float) -> str:
        return sentences.in_unit(f"the mean is {sentences.limits(*within(stated, slack))}", study.unit)

    return about_draws(Claim(study, "mean", claim, look, float(tolerance), options, Cost(None if support else MEAN)))
