"""Limits for the means of many numbers in [0, 1] at once: exact for independent rows, and asymptotic for batches."""

import math
from typing import Protocol

import numpy as np

from esseen.arguments import Floats
from esseen.intervals import BATCH_MEANS, Interval, batch_reach

_BETS = np.r_[0.97, 0.7, 0.4 / 2.0 ** np.arange(8)][:, None]


class BoundedMeans(Protocol):
    """Takes rows as they come, with a column for each number."""

    count: int

    @property
    def means(self) -> Floats: ...

    def add(self, rows: Floats) -> None: ...

    def limits(self, miss: float, unknown: int) -> tuple[Floats, Floats]:
        """Each lower and upper limit misses with probability at most `miss`. `unknown` rows count at their worst."""

    def interval(self, estimate: float, lower: float, upper: float) -> Interval:
        """An interval that rests on those limits."""


def bounded_means(worth: float | None) -> BoundedMeans:
    """For independent rows, or for batches of a chain that are each `worth` so many independent draws."""
    return Bets() if worth is None else Batches(worth)


class Bets:
    """Limits by betting (Waudby-Smith and Ramdas 2024), which narrow with the variance and hold for any law.

    If the mean is at most m, the product of 1 + y over the rows, y = b (x / m - 1), is a supermartingale for each bet b
    in (0, 1). Now log(1 + y) >= y - k y^2 for all y down to the least one, if k = (y - log(1 + y)) / y^2 at that least
    one. So the sums, the squares and the extremes of the rows bound the product from below, and the m at which that
    bound reaches 1 / miss is the root of a quadratic. The bets share the level.
    """

    def __init__(self) -> None:
        self.count = 0
        self._sums = self._squares = self._most = np.zeros(1)
        self._least = np.ones(1)

    @property
    def means(self) -> Floats:
        return self._sums / max(self.count, 1)

    def add(self, rows: Floats) -> None:
        if len(rows):
            self.count += len(rows)
            self._sums = self._sums + rows.sum(axis=0)
            self._squares = self._squares + np.einsum("ij,ij->j", rows, rows)
            self._least = np.minimum(self._least, rows.min(axis=0))
            self._most = np.maximum(self._most, rows.max(axis=0))

    def limits(self, miss: float, unknown: int) -> tuple[Floats, Floats]:
        total = self.count + unknown
        has_no_zero = not unknown
        lower = _lower_limits(total, self._sums, self._squares, self._least * has_no_zero, miss)
        # An upper limit is a lower one of 1 - x.
        sums = self.count - self._sums
        squares = self.count - 2 * self._sums + self._squares
        return lower, 1 - _lower_limits(total, sums, squares, (1 - self._most) * has_no_zero, miss)

    def interval(self, estimate: float, lower: float, upper: float) -> Interval:
        return Interval(float(estimate), float(lower), float(upper), "betting")


@np.errstate(all="ignore")
def _lower_limits(count: int, sums: Floats, squares: Floats, least: Floats, miss: float) -> Floats:
    means = sums / count
    relative_variance = np.maximum(squares / count / means**2 - 1, 0)
    lowest_gain = np.minimum(_BETS * (least / means - 1), -1e-3)
    curvature = (lowest_gain - np.log1p(lowest_gain)) / lowest_gain**2 * _BETS**2
    # With e = mean / m - 1, a row gains at least b e - curvature (relative_variance (1 + e)^2 + e^2) on average.
    constant = curvature * relative_variance + math.log(len(_BETS) / miss) / count
    linear = _BETS - 2 * curvature * relative_variance
    discriminant = linear**2 - 4 * curvature * (1 + relative_variance) * constant
    excess = 2 * constant / (linear + np.sqrt(discriminant))
    return np.asarray(np.where((linear > 0) & (discriminant >= 0) & (means > 0), means / (1 + excess), 0).max(axis=0))


class Batches:
    """The limits of `batch_reach`, for the batch means of stored chains."""

    def __init__(self, worth: float) -> None:
        self.count = 0
        self._worth = worth
        self._rows: list[Floats] = []

    @property
    def means(self) -> Floats:
        return np.asarray(np.concatenate(self._rows).mean(axis=0))

    def add(self, rows: Floats) -> None:
        self.count += len(rows)
        self._rows.append(rows)

    def limits(self, miss: float, unknown: int) -> tuple[Floats, Floats]:
        reach = batch_reach(np.concatenate(self._rows), miss, 1.0, self._worth)
        return (self.means - reach).clip(0), (self.means + reach).clip(max=1)

    def interval(self, estimate: float, lower: float, upper: float) -> Interval:
        return Interval(float(estimate), float(lower), float(upper), BATCH_MEANS, exact=False)
