"""Exact lower limits for moments whose tails are too heavy for an interval. Clipping can only lower such a moment.

If U is the mean of m independent values in [0, c], Bernstein's inequality puts their expectation above
U - sqrt(2 c U L / m) - 2 c L / (3 m), but for a probability exp(-L). So it does for a U-statistic of 2 m values, by
Hoeffding (1963), section 5. The values are in units of the limit that is to be refuted, and a few fixed c are tried.
"""

import math
from collections.abc import Callable

import numpy as np

from esseen.arguments import Floats

CLIPPED = "Bernstein, on clipped values"
CLIPPED_SHARE = 1 / 16
"""Of an interval's level, what the limit that stands in for it spends."""

_CAPS = (8.0, 64.0, 512.0)


def least_mean(values: Floats, level: float) -> float:
    """A lower limit for the mean of values that cannot be negative."""
    return _least(lambda cap: float(np.minimum(values, cap).mean()), len(values), level)


def least_variance(values: Floats, level: float) -> float:
    """A lower limit for the variance, which is the mean of (X - Y)^2 / 2 over all pairs.

    Within a window of width sqrt(2 c), wherever it lies, no pair adds more than c.
    """
    if len(values) < 2:
        return 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        centred = np.nan_to_num(values - np.median(values))

    def clipped(cap: float) -> float:
        reach = math.sqrt(cap / 2)
        return float(centred.clip(-reach, reach).var(ddof=1))

    return _least(clipped, len(values) // 2, level)


def _least(clipped_mean: Callable[[float], float], terms: int, level: float) -> float:
    logarithm = math.log(len(_CAPS) / level)
    limits = [0.0]
    for cap in _CAPS:
        mean = clipped_mean(cap)
        step = cap * logarithm / terms
        limits.append(mean - math.sqrt(2 * step * mean) - 2 * step / 3)
    return max(limits)
