"""Where a guard may cut the line, so that a change in the last bits of the values moves none of them across the cut.

Values on a lattice come in several spellings: 0.1 + 0.2 is not 0.3, and which one a subject gives depends on the order
of its sums. All spellings of one value make a group, and cuts lie between groups.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esseen.arguments import Floats
from esseen.stats.precision import Precision
from esseen.studies.sample import Sample

# Values are taken for one only beside a gap that is this many times their distance. A dense grid has no such gap.
_ISOLATION = 16
_LEAST_MARGIN = 1e-9


@dataclass(frozen=True)
class Rounding:
    """How far long arithmetic may move the values of one component: through the last quarter of their bits.

    Attributes:
        share: That distance over the size of a value.
        offset: The size of the truth, if that was taken off the values. They keep its rounding.
    """

    share: float
    offset: float

    @classmethod
    def of(cls, component: Sample) -> Self:
        bits = Precision.of(component.dtype, component.precision).bits
        offset = 0.0 if component.stated_truth is None else float(np.abs(component.truth).max())
        return cls(2 ** (-0.75 * bits), offset)

    def at(self, size: ArrayLike) -> Floats:
        return np.asarray(self.share * np.abs(size) + self.share * self.offset)

    def above(self, point: float, size: float = 0.0) -> float:
        """A little above the point, where no spelling of it lies, even one computed from numbers of this `size`."""
        rounding = float(self.at(max(abs(point), size)))
        return max(point + rounding, moved(point, _LEAST_MARGIN))


def moved(point: float, share: float) -> float:
    """The point, moved up by this share of its size, or down if the share is negative. A point at 0 moves too."""
    return float(point + share * (abs(point) or _LEAST_MARGIN))


@dataclass(frozen=True)
class Groups:
    """The distinct values of a series in rising order, in groups whose members differ only by rounding.

    Attributes:
        lowest, highest: The ends of each group.
        sizes: The largest size among each group and its neighbours. What is left of a 0 scales with that.
    """

    lowest: Floats
    highest: Floats
    sizes: Floats
    rounding: Rounding

    @classmethod
    def of(cls, values: Floats, rounding: Rounding) -> Self:
        distinct = np.unique(values)
        is_apart = _are_apart(distinct, rounding)
        lowest = distinct[np.append(True, is_apart)]
        highest = distinct[np.append(is_apart, True)]
        before = np.append(lowest[0], lowest[:-1])
        after = np.append(highest[1:], highest[-1])
        return cls(lowest, highest, np.maximum(np.abs(before), np.abs(after)), rounding)

    def __len__(self) -> int:
        return len(self.lowest)

    def numbers(self, values: ArrayLike) -> NDArray[np.intp]:
        """The number of the group that holds each of these values of the series."""
        return np.asarray(np.searchsorted(self.highest, np.asarray(values)))

    def with_one_spelling(self, values: Floats) -> Floats:
        """These values of the series, each as the lowest of its group."""
        if np.array_equal(self.lowest, self.highest):
            return values
        return self.lowest[self.numbers(values)]

    def holding(self, values: Floats) -> "Groups":
        """Only the groups that hold any of these values of the series."""
        kept = np.unique(self.numbers(np.sort(values)))
        return Groups(self.lowest[kept], self.highest[kept], self.sizes[kept], self.rounding)

    def negated(self) -> "Groups":
        """The groups of the series with its sign changed."""
        return Groups(-self.highest[::-1], -self.lowest[::-1], self.sizes[::-1], self.rounding)

    @property
    def upper_edge(self) -> float:
        return self.rounding.above(float(self.highest[-1]), float(self.sizes[-1]))

    @property
    def lower_edge(self) -> float:
        return -self.negated().upper_edge

    @property
    def cuts(self) -> Floats:
        """For each group a point between it and the next, and for the last one the upper edge."""
        half_left = self.highest[:-1] / 2
        half_right = self.lowest[1:] / 2
        # The very middle of a gap may be a point of the lattice that was not drawn.
        off_middle = np.minimum(self.rounding.at(self.sizes[:-1]), (half_right - half_left) / 2)
        between = half_left + half_right + off_middle
        # Between two neighbouring floats the sum may round up to the higher one.
        between = np.where(between < self.lowest[1:], between, self.highest[:-1])
        return np.append(between, self.upper_edge)


@np.errstate(over="ignore")
def _are_apart(distinct: Floats, rounding: Rounding) -> NDArray[np.bool_]:
    """For each two neighbours among these sorted values, whether they differ by more than rounding."""
    left = distinct[:-1]
    right = distinct[1:]
    # Each gap ties the values that lie within this reach of it, on either side.
    reach = np.minimum((right - left) / _ISOLATION, rounding.at(np.maximum(np.abs(left), np.abs(right))))
    tied_down_to = np.minimum.accumulate((left - reach)[::-1])[::-1]
    tied_up_to = np.maximum.accumulate(right + reach)
    is_apart = np.ones(len(left), bool)
    is_apart[:-1] &= left[:-1] < tied_down_to[1:]
    is_apart[1:] &= right[1:] > tied_up_to[:-1]
    return is_apart
