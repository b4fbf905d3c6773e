"""Is the variance the stated one?"""

from typing import Unpack

from esseen.arguments import number
from esseen.checks._runs import about_draws
from esseen.checks._shared import positive_value, strictly, variance_ratio
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.stats import sentences
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import VARIANCE, Cost
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study


@check(VARIANCE)
def variance(
    study: Study, value: PerSize, *, tolerance: float = 0.05, strict: bool = False, **options: Unpack[Options]
) -> Claim:
    """Claim that the variance of the estimate, unscaled, over `value` is within `tolerance` of 1. Asymptotic.

    With `strict`, any proved difference refutes the claim.
    """
    tolerance = number("tolerance", tolerance, above=0)

    def look(level: float, sample: Sample) -> Look:
        stated = positive_value(sample, "value", value)
        interval = variance_ratio(sample, stated, level, 1 + tolerance)
        measure = Measure(
            "the variance over the stated one", interval, 1 - tolerance, 1 + tolerance, stated=(1, 1), per_tolerance=1
        )
        return Look([measure], detail=lambda t: sentences.limits(stated * max(1 - t, 0), stated * (1 + t)), bounds=2)

    def claim(most: float) -> str:
        return f"the variance is within {sentences.percent(most)} of the stated one"

    exact = strictly(look, strict, "the variance is the stated one")
    return about_draws(Claim(study, "variance", claim, exact, tolerance, options, Cost(VARIANCE, tolerance)))
