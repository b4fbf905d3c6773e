"""The steps of a series, from each value to the next one that is not missing."""

from dataclasses import dataclass

import numpy as np

from esseen.kernels.lanes import Floats, Integers


@dataclass(frozen=True)
class Steps:
    """Each step begins at a time with the value `before`, lasts for its length, and ends with the value `after`."""

    before: Floats
    after: Floats
    times: Floats
    lengths: Floats

    @classmethod
    def of(cls, x: Floats, dt: float) -> "Steps":
        """The steps of one series, or of that in each row. A value that is NaN in all rows makes a step longer."""
        places = np.flatnonzero(~np.isnan(np.atleast_2d(x)).all(axis=0))
        values = x if len(places) == x.shape[-1] else x[..., places]
        counts = places.astype(np.float64)
        return cls(values[..., :-1], values[..., 1:], dt * counts[:-1], dt * np.diff(counts))

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def lowest(self) -> float:
        return float(min(self.before.min(), self.after.min()))

    @property
    def highest(self) -> float:
        return float(max(self.before.max(), self.after.max()))

    def take(self, places: Integers | slice) -> "Steps":
        return Steps(self.before[..., places], self.after[..., places], self.times[places], self.lengths[places])

    def thinned(self, most: int) -> "Steps":
        """At most so many steps, from all over the series."""
        return self.take(slice(None, None, -(-len(self) // most)))
