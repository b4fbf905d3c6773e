"""Are p-values, or the ranks of simulation-based calibration, uniform?"""

from dataclasses import replace
from typing import Unpack

import numpy as np
from scipy import stats

from esseen import intervals
from esseen.arguments import Floats, fraction, whole_number
from esseen.checks._distances import gap_figure, gaps_to_law
from esseen.checks._shared import around, distance_measure, near_nominal, proportion, pvalues_of
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import judge
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.measure import Look
from esseen.stats.planning import SIZE_TOLERANCE_RATIO, usually
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_TEST_SIZES = (0.05, 0.01)


def uniformity(
    study: Study,
    *,
    ranks: int | None = None,
    tolerance: float = 0.02,
    conservative: bool = False,
    **options: Unpack[Options],
) -> Finding:
    """Claim that the Kolmogorov distance to the uniform law is at most `tolerance`. Exact.

    The distance is nearly blind to small p-values, so the sizes at 0.05 and 0.01 must also be right, within a fraction
    12.5 `tolerance` of them.

    Args:
        ranks: The subject returns the rank, from 0 to `ranks`, of the true value among that many posterior draws.
        conservative: Only too many small values count against the claim, as suits discrete p-values.
    """
    tolerance = fraction("tolerance", tolerance)
    draws = None if ranks is None else whole_number("ranks", ranks)
    law = stats.randint(0, draws + 1) if draws else _uniform_cdf
    name, test_sizes = ("rank", ()) if draws else ("p-value", _TEST_SIZES)

    def look(level: float, sample: Sample) -> Look:
        level /= 1 + len(test_sizes)
        values = _ranks_of(sample, draws) if draws else pvalues_of(sample, "uniformity")
        points, gaps, left_gaps = gaps_to_law(values, law)
        distance = gaps.max() if conservative else max(gaps.max(), -left_gaps.min())
        margin = intervals.dkw_margin(sample.replicates, level, sample.failed)
        kind = "the excess of small values" if conservative else "the Kolmogorov distance"
        measures = [distance_measure(intervals.dkw(float(distance), margin), tolerance, kind)]
        for size in test_sizes:
            share = proportion(sample, values <= size, level)
            measure = near_nominal(f"the size at {size:g}", share, size, SIZE_TOLERANCE_RATIO * tolerance, conservative)
            measures.append(replace(measure, per_tolerance=SIZE_TOLERANCE_RATIO * size))
        return Look(measures, lambda: gap_figure(points, gaps, margin, tolerance, name))

    nearness = f"at most {tolerance:g} above" if conservative else f"within {tolerance:g} of"
    claim = f"the CDF of the {name}s is everywhere {nearness} the uniform one"
    for size in test_sizes:
        shares = sentences.percent_limits(*around(size, SIZE_TOLERANCE_RATIO * tolerance, conservative))
        claim += f", and {shares} of them are {size:g} or less"
    usual = usually("distribution" if draws else "uniformity", tolerance)
    return judge(study, "uniformity", claim, look, tolerance=tolerance, usual=usual, **options)


def _uniform_cdf(points: Floats) -> Floats:
    return np.clip(points, 0, 1)


def _ranks_of(sample: Sample, draws: int) -> Floats:
    values = sample.estimate
    if values.min() < 0 or values.max() > draws or (values % 1).any():
        raise UsageError(
            f"ranks={draws} means whole numbers from 0 to {draws}, but the subject's values run from {values.min():g} "
            f"to {values.max():g}. Return the count of posterior draws below the true value."
        )
    return values
