"""The Ornstein-Uhlenbeck and Cox-Ingersoll-Ross models."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from esseen.kernels.errors import InputError
from esseen.kernels.estimate import Estimate
from esseen.kernels.fitting.autoregression import Autoregression
from esseen.kernels.fitting.estimates import Estimates, Values
from esseen.kernels.fitting.linear import LinearDrift
from esseen.kernels.lanes import Floats

# In standard errors. A series of any speed from 0 up gets there less than once in 100,000 times.
_EXPLOSIVE = 6


@dataclass(frozen=True)
class Reverting(LinearDrift):
    """OU or CIR. Both have the conditional mean m + (x - m) exp(-speed dt), which is fitted by least squares.

    For OU that is the exact MLE given the first value. For CIR it is the quasi-likelihood estimate.
    """

    square_root: bool

    @property
    def equation(self) -> str:
        return f"dX = speed (mean - X) dt + sigma {'sqrt(X) ' * self.square_root}dW"

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        regression = Autoregression(x, dt, level, seed, square_root=self.square_root)
        growing = explosive(regression.root[:, 0] - 1, regression.root_se[:, 0])
        speed = regression.estimate(lambda _, speed: speed).within(0)
        mean = mean_given(speed, regression.estimate(lambda inflow, speed: inflow / speed))
        found = {"speed": speed, "mean": mean.within(0) if self.square_root else mean, "sigma": regression.sigma()}
        return {name: each.failing(growing) for name, each in found.items()}

    def _coefficients(self, at: Values) -> tuple[float, float, float]:
        # At speed 0 there is no mean, and no drift.
        inflow = at["speed"] * at["mean"] if at["speed"] else 0.0
        return inflow, at["speed"], at["sigma"]


def explosive(growth: Floats, se: Floats) -> NDArray[np.bool_]:
    """Which series grow beyond doubt, as no speed from 0 up allows. A lone one is refused."""
    growing = growth > _EXPLOSIVE * se
    if growing.tolist() == [True]:
        raise InputError("The series does not revert to a mean: it grows ever faster. Try its logarithm.")
    return growing


def mean_given(speed: Estimate, mean: Estimate) -> Estimate:
    """At speed 0 every mean gives the same law. So it has no value there, and no limits unless 0 is ruled out."""
    value, se = (np.where(speed.value == 0, np.nan, each) for each in (mean.value, mean.se))
    open_ended = speed.lower == 0
    return Estimate(value, se, np.where(open_ended, -np.inf, mean.lower), np.where(open_ended, np.inf, mean.upper))
