"""What every fitter does, and the one convention for the error of sigma."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from esseen.kernels.estimate import Estimate
from esseen.kernels.lanes import Floats

Estimates = dict[str, Estimate]
Values = Mapping[str, float]


class Likelihood(NamedTuple):
    """The log density of the values after the first, given the first; and in words, which density that is."""

    value: float
    kind: str


EXACT = "exact Gaussian likelihood"
QUASI = "Gaussian quasi-likelihood, with the exact mean and variance of each step"


def gaussian_likelihood(errors: Floats, variances: Floats, kind: str) -> Likelihood:
    """From each value's error of prediction, and the variance of that."""
    return Likelihood(-float(np.sum(errors**2 / variances + np.log(2 * np.pi * variances))) / 2, kind)


class Fitter(Protocol):
    """A model that `esseen fit` can estimate, check and simulate."""

    @property
    def equation(self) -> str:
        """The model, as the output shows it."""

    @property
    def method(self) -> str:
        """How the intervals are found, to follow "The 95% intervals"."""

    @property
    def most_replicates(self) -> int:
        """How many series can be fitted in a validation that a user will wait for."""

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        """Fit the series in each row. A column of NaN is a gap. The seed is that of the simulated critical values."""

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        """The residuals of one series. They are independent and standard normal if the model is right."""

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        """The likelihood of one series at these values of the parameters."""

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        """Series of the same length, and from the same start."""


def noise_scale(
    sigma: Floats,
    shocks: Floats,
    freedom: int,
    level: float,
    inherited: tuple[Floats | float, Floats | float, Floats | float] = (0.0, 0.0, 0.0),
) -> Estimate:
    """Sigma, from a row of shocks in any one unit, with the variance sigma^2 (kurtosis - 1) / (4 freedom).

    The kurtosis is that of the shocks, and at least the normal law's 3. The limits are those of the chi-square law with
    that variance. `inherited` is what the other parameters add to log sigma: a standard error, and the distances to the
    lower and upper limit. Each adds in squares.
    """
    squares = shocks**2
    kurtosis = np.maximum((squares**2).mean(axis=-1) / squares.mean(axis=-1) ** 2, 3)
    matched = 2 * freedom / (kurtosis - 1)
    below, above = (np.log(special.chdtri(matched, (1 + side * level) / 2) / matched) / 2 for side in (-1, 1))
    return Estimate(
        sigma,
        sigma * np.hypot(np.sqrt(0.5 / matched), inherited[0]),
        sigma * np.exp(-np.hypot(below, inherited[1])),
        sigma * np.exp(np.hypot(above, inherited[2])),
    )
