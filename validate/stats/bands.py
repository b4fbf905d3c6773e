"""Tells two laws apart by a confidence band for each, so the two samples may depend on each other in any way.

For n independent draws, n KL(empirical CDF, CDF) exceeds L somewhere with probability at most 2 n exp(-L): that is
Chernoff's bound on both sides of each order statistic. If the laws are the same and both bands hold, the sum of the two
divergences is at most 2 L at the common CDF, and so at the pooled share, where that sum is least.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from esseen.arguments import Floats

_POINTS = 4096


class Parting(NamedTuple):
    """Where two samples differ most clearly, how many of each are at most that, and a bound on the p-value."""

    place: float
    counts: tuple[int, int]
    pvalue: float


def parting(first: Floats, second: Floats, failed: tuple[int, int]) -> Parting:
    """Each sample lacks so many `failed` draws, which are taken at their worst."""
    ordered = [np.sort(first), np.sort(second)]
    shares = np.square(np.sin(np.linspace(0, np.pi / 2, _POINTS)))
    points = np.unique(np.concatenate([each[(shares * (len(each) - 1)).astype(int)] for each in ordered]))
    points = np.r_[points, np.nextafter(points, -np.inf)]
    counts = np.array([each.searchsorted(points, "right") for each in ordered])
    unknown = np.array(failed)[:, None]
    totals = np.array([[len(first)], [len(second)]]) + unknown

    pooled = counts.sum(axis=0) / totals.sum()
    nearest = np.where(counts / totals < pooled, counts + unknown, counts) / totals
    is_apart = np.diff(nearest, axis=0)[0] * np.diff(counts / totals, axis=0)[0] > 0
    pooled = (nearest * totals).sum(axis=0) / totals.sum()
    divergences = special.rel_entr(nearest, pooled) + special.rel_entr(1 - nearest, 1 - pooled)
    sums = np.where(is_apart, (totals * divergences).sum(axis=0), 0)
    best = int(sums.argmax())
    pvalue = min(2 * int(totals.sum()) * math.exp(-min(sums[best] / 2, 690)), 1.0)
    return Parting(float(points[best]), (int(counts[0, best]), int(counts[1, best])), pvalue)
