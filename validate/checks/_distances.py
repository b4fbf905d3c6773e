"""Kolmogorov distances that are right with atoms and ties, where scipy's kstest is not."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from esseen.arguments import Floats

_MOST_POINTS = 2**14
_SIDES: tuple[Literal["right", "left"], ...] = ("right", "left")


class Band(NamedTuple):
    """What a CDF should be at least and at most, at each of some points."""

    floor: Floats
    ceiling: Floats

    @classmethod
    def of_steps(cls, count: int) -> "Band":
        """For a continuous CDF at so many sorted draws: the empirical CDF at each, and just left of each."""
        steps = np.arange(count + 1) / count
        return cls(steps[1:], steps[:-1])

    def distance(self, cdf: Floats) -> float:
        """The most by which a CDF falls short of the floor or exceeds the ceiling."""
        return float(max((self.floor - cdf).max(), (cdf - self.ceiling).max(), 0))


def distance_to_normal(values: Floats) -> float:
    return Band.of_steps(len(values)).distance(special.ndtr(np.sort(values)))


def gaps_between(first: Floats, second: Floats) -> tuple[Floats, Floats, float]:
    """Some of the values, the difference of the two empirical CDFs at each, and a bound on its size anywhere.

    From one of these values to just left of the next, neither CDF rises by more than one part in 16,384.
    """
    first = np.sort(first)
    second = np.sort(second)
    points = np.unique(np.concatenate([each[:: -max(len(each) // _MOST_POINTS, 1)] for each in (first, second)]))
    at, left = ([each.searchsorted(points, side) / len(each) for each in (first, second)] for side in _SIDES)
    between = [left[one] - np.r_[0, at[1 - one][:-1]] for one in (0, 1)]
    return points, at[0] - at[1], float(max(np.abs(at[0] - at[1]).max(), np.max(between)))
