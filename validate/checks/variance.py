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
        interval = variance_interval(sample.estimate / positive_value(sample, "value", value) ** 0.5, level)
        return Look([Measure("the variance over the stated one", interval, 1 - tolerance, 1 + tolerance)])

    claim = f"the variance is {sentences.value(value)}"
    return judge(study, "variance", claim, look, tolerance=tolerance, usual=usually("variance", tolerance), **options)
