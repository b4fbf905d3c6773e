"""A quick comparison of draws with a law, for a search: one sort, and one call of the CDF."""

import math

import numpy as np
from scipy import special

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks.laws.law import Law
from esseen.errors import UsageError
from esseen.stats.precision import Precision

_EVEN_CUTS = 48
# With so many distinct outcomes, a smooth law has as many odd ones as even.
_MANY_OUTCOMES = 64


@np.errstate(all="ignore")
def glance(
    law: Law, values: Floats, failed: int, precision: Precision, level: float
) -> tuple[intervals.Interval, float]:
    """An exact interval for the Kolmogorov distance, but for rounding; and a score in standard errors.

    The cuts are order statistics, spaced evenly and then geometrically in the tails. The score is the largest signed
    root of a binomial likelihood ratio, for the draws up to a cut, at one, or between two. No verdict rests on it.
    """
    ordered = np.sort(values)
    count = len(ordered)
    tail = np.geomspace(1, max(count / _EVEN_CUTS, 1), 8).astype(int) - 1
    ranks = np.r_[tail, np.linspace(0, count - 1, _EVEN_CUTS + 1).astype(int), count - 1 - tail]
    cuts = np.unique(ordered[ranks])
    room = np.maximum(precision.reach(cuts), 2 * precision.tiny)
    # A draw at the largest number stands for all beyond it.
    ends = np.where(np.abs(cuts) >= precision.largest, np.sign(cuts) * np.inf, cuts)
    points = np.column_stack([np.minimum(cuts - room, ends), np.maximum(cuts + room, ends)]).ravel()
    # The shares of the law and of the draws, below each cut and up to it, in turn.
    stated = np.r_[0, _cdf(law, points), 1]
    seen = np.column_stack([ordered.searchsorted(cuts, side) for side in ("left", "right")])
    seen = np.r_[0, seen.ravel(), count] / count
    excess = np.maximum(seen[2:-1:2] - stated[2:-1:2], stated[1:-1:2] - seen[1:-1:2]).clip(0)
    # Between two cuts, each CDF lies between its values at those.
    between = np.maximum(seen[1::2] - stated[::2], stated[1::2] - seen[::2])
    margin = intervals.dkw_margin(count + failed, level, failed)
    interval = intervals.dkw(float(excess.max()), margin)
    upper = min(max(float(between.max()), interval.estimate) + margin + law.error, 1.0)
    scores = [
        _signed_roots(seen[2:-1:2], stated[2:-1:2] + law.error, count).max(),
        -_signed_roots(seen[1:-1:2], stated[1:-1:2] - law.error, count).min(),
        np.abs(_of_cells(ordered, points[1::2], stated[2:-1:2], law.error)).max(),
    ]
    if law.lattice is not None and np.count_nonzero(np.diff(ordered)) > _MANY_OUTCOMES and len(cuts) > _EVEN_CUTS:
        scores.append(abs(2 * np.mean((ordered - law.lattice) % 2) - 1) * math.sqrt(count))
    return intervals.Interval(interval.estimate, interval.lower, upper, interval.method, possible=(0, 1)), max(scores)


def _cdf(law: Law, points: Floats) -> Floats:
    low, high = law.support
    inside = np.isfinite(points) & (points >= low) & (points < high)
    shares = (points >= high).astype(float)
    shares[inside] = law.cdf(points[inside])
    if not ((shares > -law.error) & (shares < 1 + law.error)).all():
        raise UsageError("The law's CDF gives values that are no probabilities. Check the law and its parameters.")
    return shares.clip(0, 1)


def _of_cells(ordered: Floats, cuts: Floats, stated: Floats, error: float) -> Floats:
    """The score of the cell that ends at each cut. `stated` is the law's share up to each."""
    count = len(ordered)
    seen_in = np.diff(ordered.searchsorted(cuts, "right"), prepend=0) / count
    stated_in = np.diff(stated, prepend=0).clip(0)
    nearest = np.clip(seen_in, stated_in - 2 * error, stated_in + 2 * error)
    return _signed_roots(seen_in, nearest, count)


def _signed_roots(seen: Floats, stated: Floats, count: int) -> Floats:
    stated = stated.clip(0, 1)
    divergence = special.rel_entr(seen, stated) + special.rel_entr(1 - seen, 1 - stated)
    return np.asarray(np.sign(seen - stated) * np.sqrt(2 * count * divergence.clip(0, 1e6)))
