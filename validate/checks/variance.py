"""Is the variance the stated one?"""

from typing import Unpack

from esseen.arguments import number
from esseen.checks._shared import positive_value, variance_interval
from esseen.studies.sample import PerSize, Sample
from esseen.studies.study import Study
from esseen.verdicts import sentences
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge
from esseen.verdicts.measure import Look, Measure
from esseen.verdicts.options import Options
from esseen.verdicts.planning import usually


def variance(study: Study, value: PerSize, *, tolerance: float = 0.05, **options: Unpack[Options]) -> Finding:
    """Claim that the variance of the estimate, unscaled, over `value` is within `tolerance` of 1. Asymptotic."""
    tolerance = number("tolerance", tolerance, above=0)

    def look(level: float, sample: Sample) -> Look:
        stated = positive_value(sample, "value", value)
        interval = variance_interval(sample.estimate / stated**0.5, level)
        measure = Measure("the variance over the stated one", interval, 1 - tolerance, 1 + tolerance, stated=(1, 1))
        return Look([measure], detail=sentences.limits(stated * max(1 - tolerance, 0), stated * (1 + tolerance)))

    claim = f"the variance is within {sentences.percent(tolerance)} of the stated one"
    return judge(study, "variance", claim, look, tolerance=tolerance, usual=usually("variance", tolerance), **options)
