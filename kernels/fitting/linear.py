"""The models whose drift is inflow - speed x, with a diffusion that is constant or in sqrt(x)."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special, stats

from esseen.kernels.fitting.autoregression import errors_of, gaussian_paths
from esseen.kernels.fitting.estimates import EXACT, QUASI, Likelihood, Values, gaussian_likelihood
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import Floats

# Stands for degrees of freedom of 0, which a chi-square law does not take.
_ALL_BUT_ZERO = 1e-100
# With a larger mean the chi-square law is slow to compute, and one term of Cornish and Fisher serves as well.
_NEARLY_NORMAL = 1e4
_LEAST_TAIL = 1e-100


class LinearDrift(ABC):
    """What such a fitter does beside fitting. With `square_root`, a step has a scaled noncentral chi-square law."""

    square_root: bool
    method = "invert a simulated test"
    most_replicates = 2048

    @abstractmethod
    def _coefficients(self, at: Values) -> tuple[float, float, float]:
        """The inflow, the speed and sigma."""

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        steps = Steps.of(x, dt)
        errors, variances = errors_of(steps, *self._coefficients(at), self.square_root)
        with np.errstate(all="ignore"):
            shocks = errors / np.sqrt(variances)
        return self._normal_scores(steps, shocks, at) if self.square_root else shocks

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        errors, variances = errors_of(Steps.of(x, dt), *self._coefficients(at), self.square_root)
        with np.errstate(all="ignore"):
            return gaussian_likelihood(errors, variances, QUASI if self.square_root else EXACT)

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        if not self.square_root:
            return gaussian_paths(rng, count, like, dt, *self._coefficients(at))
        scale, freedom, kept = self._chi_square(dt, at)
        paths = np.full((len(like), count), like[0])
        for i in range(1, len(like)):
            paths[i] = scale * rng.noncentral_chisquare(freedom, kept * paths[i - 1] / scale)
        return paths.T

    def _chi_square(self, dt: Floats | float, at: Values) -> tuple[Floats, float, Floats]:
        """The scale of a step's law, its degrees of freedom, and the share of the start that it keeps."""
        inflow, speed, sigma = self._coefficients(at)
        scale = sigma**2 / 4 * dt * special.exprel(-speed * dt)
        return scale, max(4 * inflow / sigma**2, _ALL_BUT_ZERO), np.exp(-speed * dt)

    def _normal_scores(self, steps: Steps, shocks: Floats, at: Values) -> Floats:
        """The standard normal quantile with the probability that each step has."""
        scale, freedom, kept = self._chi_square(steps.lengths, at)
        centrality = kept * steps.before / scale
        skewness = 8 * (freedom + 3 * centrality) / (2 * (freedom + 2 * centrality)) ** 1.5
        skewed = freedom + centrality < _NEARLY_NORMAL
        scores = np.where(skewed, 0, shocks - skewness / 6 * (shocks**2 - 1))
        # A 0 has been rounded, and stands for the values up to half the least that has not.
        after = np.maximum(steps.after, steps.after[steps.after > 0].min() / 4) / scale
        below, above = skewed & ~(shocks > 0), skewed & (shocks > 0)
        scores[below] = special.ndtri(stats.ncx2.cdf(after[below], freedom, centrality[below]).clip(_LEAST_TAIL))
        scores[above] = -special.ndtri(stats.ncx2.sf(after[above], freedom, centrality[above]).clip(_LEAST_TAIL))
        return scores
