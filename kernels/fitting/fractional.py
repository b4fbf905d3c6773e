"""Fractional Gaussian noise, and the OU model that it drives."""

import math

import numpy as np

from esseen.kernels import fractional
from esseen.kernels.errors import InputError
from esseen.kernels.estimate import OK, Estimate
from esseen.kernels.fitting.estimates import EXACT, Estimates, Likelihood, Values, gaussian_likelihood
from esseen.kernels.fitting.reverting import explosive, mean_given
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model


class Noise:
    """The restricted likelihood of H, then the mean and scale by generalised least squares at that H."""

    equation = "X = mean + sigma times fractional Gaussian noise of variance 1"
    method = "are those of the normal law, widened for the doubt about hurst"
    most_replicates = 2048

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        _require_no_gap(x)
        found = fractional.fit_noise(x)
        if len(x) == 1 and found["hurst"].outcome[0] != OK:
            raise InputError(f"Fractional noise does not fit this series: {found['hurst'].outcome[0]}. Try fou or ou.")
        return {name: _at(each, level) for name, each in found.items()}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        return fgn_whitener(at["hurst"], len(x)).whiten(x - at["mean"]) / at["sigma"]

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        spreads = at["sigma"] * fgn_whitener(at["hurst"], len(x)).spreads[1 : len(x)]
        return gaussian_likelihood(spreads * self.residuals(x, dt, at)[1:], spreads**2, EXACT)

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        return at["mean"] + at["sigma"] * fractional.fgn(rng, count, len(like), at["hurst"])


class FractionalOU:
    """What `fractional.fit` gives for this drift, with the speed kept from 0 up."""

    equation = "dX = speed (mean - X) dt + sigma dW^H"
    method = "are approximate, and can cover less in a short series whose hurst is near 0 or 1"
    most_replicates = 2048

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        _require_no_gap(x)
        fit = fractional.fit(Model("theta1*(theta2 - x)"), x, dt)
        if len(x) == 1 and fit.theta.outcome[0] != OK:
            raise InputError(f"Fractional OU does not fit this series: {fit.theta.outcome[0]}. Try fgn or ou.")
        speed, mean = (
            Estimate(*each)
            for each in np.transpose([fit.theta.value, fit.theta.se, *fit.theta.interval(level)], (2, 0, 1))
        )
        growing = explosive(-speed.value, speed.se)
        speed = speed.within(0)
        found = {
            "hurst": _at(fit.hurst, level),
            "speed": speed,
            "sigma": _at(fit.sigma, level),
            "mean": mean_given(speed, mean),
        }
        return {name: each.failing(growing) for name, each in found.items()}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        kept, x = math.exp(-at["speed"] * dt), x - _level(at)
        return np.asarray(
            fgn_whitener(at["hurst"], len(x) - 1).whiten(x[1:] - kept * x[:-1])
            / (at["sigma"] * dt ** at["hurst"] * kept**0.5)
        )

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        scale = at["sigma"] * dt ** at["hurst"] * math.exp(-at["speed"] * dt / 2)
        spreads = scale * fgn_whitener(at["hurst"], len(x) - 1).spreads[: len(x) - 1]
        kind = "Gaussian likelihood of an autoregression with fractional noise, which is accurate for a short step"
        return gaussian_likelihood(spreads * self.residuals(x, dt, at), spreads**2, kind)

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        start = like[0] - _level(at)
        return _level(at) + fractional.fou(
            rng, count, len(like) - 1, at["hurst"], theta=-at["speed"], dt=dt, sigma=at["sigma"], x0=start
        )


def _require_no_gap(x: Floats) -> None:
    if (missing := np.isnan(x).all(axis=0)).any():
        raise InputError(
            f"Fractional noise is fitted only to a series with no gap, and this has one after {missing.argmax():,} "
            "values. Fit a stretch that has none."
        )


def _at(estimate: Estimate, level: float) -> Estimate:
    return Estimate(estimate.value, estimate.se, *estimate.interval(level))


def _level(at: Values) -> float:
    """At speed 0 there is no mean, and any number serves."""
    return at["mean"] if at["speed"] else 0.0
