"""What every fitter does, and the one convention for the error of sigma."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from esseen.kernels.estimate import Estimate
from esseen.kernels.lanes import Floats

LARGEST_SHIFT = 3
"""No critical value is sought further than this beyond the normal one."""
HIGHEST_LEVEL = 0.99
"""Beyond it too few replicates lie in the tails, so they are extended as normal ones."""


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


def normal_reach(level: float) -> float:
    """The normal law's critical value for a two-sided interval."""
    return float(special.ndtri((1 + level) / 2))


def normal_score(t: Floats, freedom: int) -> Floats:
    """The normal quantile with the probability that t has under Student's law, by Wallace's approximation."""
    return np.asarray(np.sign(t) * np.sqrt((freedom - 0.5) * np.log1p(t**2 / freedom)))


def student_score(z: Floats, freedom: int) -> Floats:
    """The inverse of `normal_score`."""
    return np.asarray(np.sign(z) * np.sqrt(freedom * np.expm1(z**2 / (freedom - 0.5))))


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
