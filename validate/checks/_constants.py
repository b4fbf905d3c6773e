"""What is known of a component that has not varied, such as the count of a particle whose weight is 0.

It may yet vary, with a probability of at most p = 1 - level^(1/M). Such a rare value is taken to lie within the range
of all that the subject has returned, in any component. A subject that returns one number has no such range.
"""

import math
from dataclasses import dataclass

import numpy as np

from esseen.intervals import Interval
from esseen.studies.sample import Sample

_METHOD = "no variation"


@dataclass(frozen=True)
class Constant:
    """Another value than `value` has a probability of at most `rare`, and lies from `lowest` to `highest`."""

    value: float
    rare: float
    lowest: float
    highest: float

    def mean(self) -> Interval:
        lower = self.value - self.rare * (self.value - self.lowest)
        upper = self.value + self.rare * (self.highest - self.value)
        return Interval(self.value, lower, upper, _METHOD, exact=False)

    def variance(self) -> Interval:
        reach = max(self.highest - self.value, self.value - self.lowest)
        return Interval(0.0, 0.0, self.rare * reach * reach, _METHOD, exact=False, possible=(0, math.inf))

    def standardised_bias(self, truth: float) -> Interval:
        """For (mean - truth) / sd. At the truth, Cauchy's inequality bounds it by sqrt(p / (1 - p)) for any range."""
        if self.value == truth:
            most = math.sqrt(self.rare / (1 - self.rare))
            return Interval(0.0, -most, most, _METHOD, exact=False)
        mean = self.mean()
        largest_sd = math.sqrt(self.variance().upper)
        lower = (mean.lower - truth) / largest_sd if mean.lower > truth else -math.inf
        upper = (mean.upper - truth) / largest_sd if mean.upper < truth else math.inf
        return Interval(math.copysign(math.inf, self.value - truth), lower, upper, _METHOD, exact=False)


def constant_of(sample: Sample, level: float, near: float | None = None) -> Constant | None:
    """This component as a constant, if it is one. Values that differ from `near` only by rounding count as that."""
    values = sample.estimate
    low = float(values.min())
    high = float(values.max())
    if sample.whole is None or sample.dimension == 1 or np.any(sample.within):
        return None
    if near and max(high - near, near - low) <= sample.rounding.reach(np.array(near)):
        low = high = near
    if low < high:
        return None
    everything = sample.whole.pooled(extremes=True).estimate
    lowest = min(float(everything.min()), low)
    highest = max(float(everything.max()), low)
    if not 0 < highest - lowest < math.inf:
        return None
    return Constant(low, -math.expm1(math.log(level / 2) / len(values)), lowest, highest)
