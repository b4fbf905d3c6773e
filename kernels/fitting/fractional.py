"""Fractional Gaussian noise, and the OU model that it drives."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.kernels import fractional
from esseen.kernels.errors import InputError
from esseen.kernels.fitting.estimates import (
    EXACT,
    Estimates,
    Likelihood,
    Parameter,
    Values,
    gaussian_likelihood,
    noise_scale,
    normal_reach,
)
from esseen.kernels.fitting.reverting import explosive, mean_given
from esseen.kernels.fitting.root_test import accepted, root_score
from esseen.kernels.forecast import Forecast
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model

_NUDGE = 0.01
_APPROXIMATE = "are approximate, and can cover less in a short series whose hurst is near 0 or 1"


class Noise:
    """Whittle's H, then the mean and scale by generalised least squares at that H."""

    equation = "X = mean + sigma times fractional Gaussian noise of variance 1"
    method = _APPROXIMATE
    most_replicates = 2048

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        _require_no_gap(x)
        hurst, n = _hurst(fractional.whittle(x), normal_reach(level)), x.shape[1]
        # The mean, the logs of its standard error and of sigma, and the slopes of all three in H.
        values, slopes, shocks = np.full((3, len(x)), np.nan), np.full((3, len(x)), np.nan), np.full(x.shape, np.nan)
        for near, rows in _sharing_a_whitener(hurst.value):
            (above, _), (below, _), (found, shocks[rows]) = (
                self._given(x[rows], near + shift) for shift in Forecast("fitting the mean").over((_NUDGE, -_NUDGE, 0))
            )
            slopes[:, rows] = (above - below) / (2 * _NUDGE)
            values[:, rows] = found + slopes[:, rows] * (hurst.value[rows] - near)
        mean, (mean_se, sigma) = values[0], np.exp(values[1:])
        with np.errstate(all="ignore"):
            reach = mean_se * _student_reach(_inherited(hurst, slopes[1])[2], n, level)
            return {
                "hurst": hurst,
                "mean": Parameter(mean, mean_se, mean - reach, mean + reach),
                "sigma": noise_scale(sigma, shocks, n - 1, level, _inherited(hurst, slopes[2])),
            }

    def _given(self, x: Floats, hurst: float) -> tuple[Floats, Floats]:
        whitener, rough = fgn_whitener(hurst, x.shape[1]), x.mean(axis=1)
        ones, white = whitener.whiten(np.ones(x.shape[1])), whitener.whiten(x - rough[:, None])
        mean = white @ ones / (ones @ ones)
        shocks = white - mean[:, None] * ones
        log_sigma = np.log(np.square(shocks).sum(axis=1) / (x.shape[1] - 1)) / 2
        return np.stack([rough + mean, log_sigma - math.log(ones @ ones) / 2, log_sigma]), shocks

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        return fgn_whitener(at["hurst"], len(x)).whiten(x - at["mean"]) / at["sigma"]

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        spreads = at["sigma"] * fgn_whitener(at["hurst"], len(x)).spreads[1 : len(x)]
        return gaussian_likelihood(spreads * self.residuals(x, dt, at)[1:], spreads**2, EXACT)

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        return at["mean"] + at["sigma"] * fractional.fgn(rng, count, len(like), at["hurst"])


class FractionalOU:
    """The joint likelihood of the drift inflow - speed x, H and sigma. The mean is inflow / speed.

    The speed's limits use the critical values of H = 1/2, or the normal law's where those are wider. The mean's are
    the range of inflow / speed over the speeds accepted, each with the inflows that the rest of the test accepts.
    Fitting the drift biases H by about log(n) Var H, down for the level and up for the speed, so the limits of H and
    sigma reach that much further on both sides.
    """

    equation = "dX = speed (mean - X) dt + sigma dW^H"
    method = f"{_APPROXIMATE}, or that starts far from its mean"
    most_replicates = 2048

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        _require_no_gap(x)
        # About its own average, a series keeps its digits however far from 0 it lies.
        average, n = x.mean(axis=1), x.shape[1] - 1
        fit = fractional.fit(Model("theta1 - theta2*x"), x - average[:, None], dt)
        if len(x) == 1 and fit.theta.outcome[0] != "ok":
            raise InputError(f"Fractional OU does not fit this series: {fit.theta.outcome[0]}. Try fgn or ou.")
        (inflow, rate), rate_se, covariance = fit.theta.value.T, fit.theta.se[:, 1], fit.theta.covariance
        normal = normal_reach(level)
        hurst_reach = normal + math.log(n) * fit.hurst.se
        hurst = _hurst(fit.hurst, hurst_reach)

        def speeds(t: Floats) -> Floats:
            return np.asarray(rate[:, None] + t * rate_se[:, None])

        with np.errstate(all="ignore"):
            t, room = accepted(lambda t: root_score(t, np.exp(-speeds(t) * dt), np.zeros(1), n, level, seed), n, level)
            lower = np.minimum(speeds(t)[:, 0], rate - normal * rate_se)
            speed = Parameter(rate, rate_se, lower, rate + normal * rate_se).within(0)

            # How the inflow moves with the speed, and its error at a known speed. That is about sigma T^(H-1), whose
            # log moves by log n for each unit of H.
            slope = covariance[:, 0, 1] / rate_se
            spread = np.sqrt(covariance[:, 0, 0] - slope**2)
            reach = room * (spread * _student_reach(normal * math.log(n) * hurst.se, n, level) / normal)[:, None]
            inflows, offset = inflow[:, None] + t * slope[:, None], inflow / rate
            means = average[:, None] + np.column_stack(
                [offset, *((inflows + side * reach) / speeds(t) for side in (-1, 1))]
            )
            mean_se = np.hypot(spread, slope - offset * rate_se) / rate
            mean = mean_given(speed, Parameter(average + offset, mean_se, means.min(axis=1), means.max(axis=1)))

            shocks = _step_noise(x - average[:, None], dt, inflow[:, None], rate[:, None])
            for near, rows in _sharing_a_whitener(hurst.value):
                shocks[rows] = fgn_whitener(near, n).whiten(shocks[rows])
            from_hurst = np.sqrt(((fit.sigma.se / fit.sigma.value) ** 2 - 0.5 / n).clip(0))
            far = hurst_reach * from_hurst
            sigma = noise_scale(fit.sigma.value * math.sqrt(n / (n - 2)), shocks, n - 2, level, (from_hurst, far, far))
        found = {"hurst": hurst, "speed": speed, "sigma": sigma, "mean": mean}
        growing = explosive(-rate, rate_se)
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


def _step_noise(x: Floats, dt: float, inflow: Floats, speed: Floats) -> Floats:
    return np.asarray(x[:, 1:] - np.exp(-speed * dt) * x[:, :-1] - inflow * dt * special.exprel(-speed * dt))


def _level(at: Values) -> float:
    """At speed 0 there is no mean, and any number serves."""
    return at["mean"] if at["speed"] else 0.0


def _hurst(estimate: fractional.Estimate, reach: Floats | float) -> Parameter:
    value, se = estimate.value, estimate.se
    return Parameter(value, se, value - reach * se, value + reach * se).within(0, 1)


def _sharing_a_whitener(hurst: Floats) -> Iterator[tuple[float, NDArray[np.bool_]]]:
    """Values of H, each with the series that have it. Several series share one that is rounded far below its error.

    A lone series keeps its own, whose whitener then serves for its residuals too.
    """
    rounded = (hurst if len(hurst) == 1 else np.round(hurst, 2)).clip(0.02, 0.98)
    for value in np.unique(rounded[np.isfinite(rounded)]):
        yield float(value), rounded == value


def _inherited(hurst: Parameter, slope: Floats) -> tuple[Floats, Floats, Floats]:
    """What the doubt about H adds to the log of a scale with this slope in H: an error, and distances to two limits.

    The scale is taken to be a power of 1 - H, since it has no bound as H nears 1.
    """
    moves = slope * (1 - hurst.value) * np.log((1 - hurst.value) / (1 - np.stack([hurst.lower, hurst.upper])))
    return np.abs(slope) * hurst.se, -moves.min(axis=0), moves.max(axis=0)


def _student_reach(above: Floats, n: int, level: float) -> Floats:
    """The critical value for a standard error whose log may lie this much higher, by Satterthwaite's rule."""
    freedom = 1 / (1 / n + 2 * (above / normal_reach(level)) ** 2)
    return np.where(freedom == 0, np.inf, special.stdtrit(freedom, (1 + level) / 2))
