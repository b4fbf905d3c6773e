"""Is the estimator unbiased?"""

from typing import Unpack

import numpy as np

from esseen import intervals
from esseen.arguments import Floats, number
from esseen.checks._shared import histogram, mean_interval
from esseen.errors import UsageError
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge
from esseen.verdicts.measure import Look, Measure
from esseen.verdicts.options import Options
from esseen.verdicts.planning import usually


def bias(
    study: Study,
    *,
    tolerance: float = 0.05,
    absolute: bool = False,
    support: tuple[float, float] | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Claim that |mean error| is at most `tolerance` standard deviations of the estimate. Asymptotic.

    Args:
        absolute: The tolerance is in the estimate's own units.
        support: Limits that hold every estimate. With `absolute` they make the error rate exact.
    """
    tolerance = number("tolerance", tolerance, above=0)
    if support is not None and not absolute:
        raise UsageError("support= serves a tolerance in the estimate's own units. Add absolute=True and tolerance=.")

    def look(level: float, sample: Sample) -> Look:
        errors, truth = sample.error, float(sample.truth)
        if absolute:
            name, interval = "the bias", mean_interval(sample.estimate, level, support).map(lambda mean: mean - truth)
        else:
            name, interval = "the bias in standard deviations", _in_standard_deviations(errors, level)
        measure = Measure(name, interval, -tolerance, tolerance)
        return Look([measure], lambda: histogram(errors, "estimate - truth", truth=0.0, mean=float(errors.mean())))

    usual = None if absolute else usually("bias", tolerance)
    return judge(study, "bias", "the estimate is unbiased", look, tolerance=tolerance, usual=usual, **options)


def _in_standard_deviations(errors: Floats, level: float) -> intervals.Interval:
    """d = mean / sd, on which a standardised error z has the influence z - (d/2)(z^2 - 1)."""
    if errors.min() == errors.max():
        return intervals.withhold(0.0 if errors[0] == 0 else np.inf * errors[0], intervals.CONSTANT)
    errors = errors / np.abs(errors).max()
    mean, spread = errors.mean(), errors.std(ddof=1)
    d, z = float(mean / spread), (errors - mean) / spread
    return intervals.widened_student(z - d / 2 * (z * z - 1), level, d)
