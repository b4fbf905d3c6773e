"""The likelihood of dX = f(theta, X, t) dt + sigma dW^H, from exact innovations.

With w the whitening of fractional noise, y = w(dX) / (sigma dt^H) and g = w(f) dt^(1-H) / sigma, the residuals y - g
are independent standard normals on Euler paths, and l = sum (g y - g^2/2). This is the discrete form of
integral q dZ - integral q^2 dv / 2, which replaces Bishwal's (2.3) for H other than 1/2. Discretising the kernel k_H
instead would give an inconsistent estimator.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import flag, positive
from esseen.kernels.estimate import Estimate
from esseen.kernels.forecast import Forecast
from esseen.kernels.fractional.covariance import hurst_index
from esseen.kernels.fractional.discretisation import TOO_FAST
from esseen.kernels.fractional.drift import Bounds, Drift, Theta
from esseen.kernels.fractional.estimator import FEWEST_TO_CORRECT, Estimator, sums_of
from esseen.kernels.fractional.precision import Precision
from esseen.kernels.fractional.results import read_series
from esseen.kernels.fractional.search import Sums, maximise
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model

_VALUES_AT_ONCE = 2**22


class Likelihood:
    """The likelihood of a drift's parameters, for a known H and noise scale.

    Its methods take a path observed every dt from time 0, or one such path in each row. It is exact for Euler's scheme
    (Bishwal, section 2, with the likelihood and information corrected).

    Args:
        model: One dimension, a constant diffusion, and a drift in x, t and up to 8 parameters.
        hurst: H, from 0.01 to 0.99.
        dt: The time between values.
        bounds: (low, high) for a lone parameter, or a mapping from some of the names to such pairs. A parameter needs
            them if it cannot be factored out of the terms in x and t, as in tanh(theta*x). Only one may be like that.
        nodes: The number of Chebyshev nodes at which the drift is interpolated in such a parameter.
    """

    def __init__(self, model: Model, hurst: float, dt: float, *, bounds: Bounds = None, nodes: int = 32) -> None:
        self.drift, self.hurst, self.dt = Drift(model, bounds, nodes), hurst_index(hurst), positive("dt", dt)
        self._estimator = Estimator(self.drift, self.dt)
        self._unit = self.drift.scale * self.dt**self.hurst

    def mle(self, x: ArrayLike, *, debias: bool = True) -> Estimate:
        """The maximum likelihood estimate, with its intervals.

        Args:
            x: A path, or one in each row.
            debias: Remove the bias that comes from observing a continuous path only every dt, and count what is left of
                it in the covariance. Turn it off for paths from Euler's scheme, which have none. The covariance is
                then the inverse of the information, sum g' g'^T.
        """
        paths = read_series("x", x, FEWEST_TO_CORRECT if flag("debias", debias) else 3)
        precision = Precision(self.hurst, paths.shape[1] - 1)
        parts = []
        centred = self._estimator.centred(paths)
        for _, solution in self._estimator.solutions(centred, self.hurst, precision, debias):
            found = solution.corrected
            covariance = found.covariance_for(np.full(len(found.theta), self._unit**2))
            outcome = np.where(found.excess > 1, TOO_FAST, solution.outcome)
            parts.append((found.theta, covariance, outcome, found.pull))
        theta, covariance, outcome, pull = (np.concatenate(each) for each in zip(*parts, strict=True))
        return self._estimator.estimate(x, paths, theta, covariance, outcome, pull, np.zeros(len(paths)))

    def log_density(self, x: ArrayLike, theta: Theta) -> Floats:
        """l(theta): the log of Girsanov's density of the path's law with respect to that with no drift.

        Several parameters are a list in the model's order, or a mapping. `theta` may also have a row for each path.
        """
        paths = read_series("x", x, 2)
        values = self.sums(paths).value(self.drift.weights(self.drift.read("theta", theta, len(paths))))
        return values if np.ndim(x) > 1 else values[0]

    def likelihood_ratio(self, x: ArrayLike, theta: Theta) -> Floats:
        """2 (l(MLE) - l(theta)), or NaN without an MLE.

        At the true theta it is near chi-square, with a degree of freedom for each parameter.
        """
        paths = read_series("x", x, 3)
        stated, sums = self.drift.read("theta", theta, len(paths)), self.sums(paths)
        best, given = sums.value(self.drift.weights(np.stack([maximise(self.drift, sums)[0], stated])))
        values: Floats = 2 * (best - given)
        return values if np.ndim(x) > 1 else values[0]

    def columns(self, paths: Floats, first_step: int = 0, largest: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """What whitening turns into F and y, as `Drift.columns` gives it."""
        return self.drift.columns(paths, self.dt, self._unit, first_step, largest)

    def whitened(self, paths: Floats) -> Iterator[tuple[slice, Floats]]:
        """A few paths at a time: which they are, and their F and y."""
        n = paths.shape[1] - 1
        whitener, at_once = fgn_whitener(self.hurst, n), max(_VALUES_AT_ONCE // (n * self.drift.size), 1)
        for first in Forecast(f"whitening {len(paths):,} paths").over(range(0, len(paths), at_once)):
            rows = slice(first, first + at_once)
            yield rows, whitener.whiten(self.columns(paths[rows])[0])

    def sums(self, paths: Floats) -> Sums:
        """All that the likelihood needs of the paths in these rows."""
        return sums_of(self.drift, paths, self.dt, self._unit, Precision(self.hurst, paths.shape[1] - 1))
