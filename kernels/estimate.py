"""What every fitter returns, and the critical values that the fitters share."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.kernels.arguments import fraction
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import Floats

OK, NO_FIT = "ok", "no fit"
Outcomes = NDArray[np.str_]
Limits = tuple[Floats, Floats]

LARGEST_SHIFT = 3
"""No critical value is sought further than this beyond the normal one."""
HIGHEST_LEVEL = 0.99
"""Beyond it too few replicates lie in the tails, so they are extended as normal ones."""


@dataclass(frozen=True)
class Estimate:
    """An estimate with its standard error and interval. With several series, their axis comes first in every field.

    Attributes:
        value: A number, or for several parameters an array with them on its last axis, in the model's order.
        se: The standard error, with the same shape.
        lower, upper: The limits at the level of the fit, which is 95% unless the fit took another. A limit is infinite
            where the series sets none, and NaN where the fit failed.
        matrix: The covariance matrix, for several parameters.
        reasons: The outcomes, from a fitter that names its failures.
        limits: Gives the limits at any level, from a fitter that takes no level itself.
    """

    value: Floats
    se: Floats
    lower: Floats
    upper: Floats
    matrix: Floats | None = field(default=None, repr=False)
    reasons: Outcomes | None = field(default=None, repr=False)
    limits: Callable[[float], Limits] | None = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, object]:
        """Compiled formulas cannot be pickled, so a copy keeps its limits only at the level of the fit."""
        return vars(self) | {"limits": None}

    @property
    def outcome(self) -> Outcomes:
        """The word "ok", or why there is no estimate. All figures are then NaN."""
        return np.where(np.isnan(self.lower), NO_FIT, OK) if self.reasons is None else self.reasons

    @property
    def counts(self) -> dict[str, int]:
        """How many series had each outcome."""
        return dict(Counter(np.ravel(self.outcome).tolist()))

    @property
    def covariance(self) -> Floats:
        """The square of `se`, or for several parameters their covariance matrix."""
        return self.se**2 if self.matrix is None else self.matrix

    @property
    def information(self) -> Floats:
        """The inverse of `covariance`: for several parameters, the information matrix."""
        return cast(Floats, 1 / self.se**2 if self.matrix is None else np.linalg.inv(self.matrix))

    def interval(self, level: float | None = None) -> Limits:
        """The lower and upper limits, by default at the level of the fit."""
        if level is None:
            return self.lower, self.upper
        if self.limits is None:
            raise InputError("This estimate has limits only at the level of its fit. Fit again with the other level.")
        return self.limits(fraction("level", level))

    def for_study(self) -> dict[str, Floats]:
        """The estimate and its standard error, as the subject of a `Study` returns them."""
        return {"estimate": self.value, "se": self.se}

    def within(self, lowest: float, highest: float = np.inf) -> "Estimate":
        """With the value and limits clipped to this range."""
        value, lower, upper = (each.clip(lowest, highest) for each in (self.value, self.lower, self.upper))
        return replace(self, value=value, lower=lower, upper=upper, limits=None)

    def failing(self, rows: NDArray[np.bool_]) -> "Estimate":
        """Of one parameter, with NaN for these series."""
        value, se, lower, upper = np.where(rows, np.nan, [self.value, self.se, self.lower, self.upper])
        return Estimate(value, se, lower, upper)

    def covers(self, truth: Floats | float) -> Floats:
        """1 or 0 for each series. A failed fit is a miss."""
        return ((self.lower <= truth) & (truth <= self.upper)).astype(np.float64)


def normal_reach(level: float) -> float:
    """The normal law's critical value for a two-sided interval."""
    return float(special.ndtri((1 + level) / 2))


def normal_score(t: Floats, freedom: int) -> Floats:
    """The normal quantile with the probability that t has under Student's law, by Wallace's approximation."""
    return np.asarray(np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom)))


def student_score(z: Floats, freedom: int) -> Floats:
    """The inverse of `normal_score`."""
    return np.asarray(np.sign(z) * np.sqrt(freedom * np.expm1(z**2 / (freedom - 0.5))))
