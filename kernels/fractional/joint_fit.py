"""Fits a drift when H and the noise scale are unknown too, as they are with real data."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import flag, positive, require_choice
from esseen.kernels.estimate import OK, Estimate, Limits, normal_reach
from esseen.kernels.fractional.discretisation import TOO_FAST, every_second, shocks
from esseen.kernels.fractional.drift import Bounds, Drift
from esseen.kernels.fractional.estimator import Estimator, Solution
from esseen.kernels.fractional.hurst import (
    FEWEST_VALUES,
    hurst_estimate,
    quadratic_variations,
    rough_hurst,
    whittle_terms,
)
from esseen.kernels.fractional.precision import Precision
from esseen.kernels.fractional.profile import AT_THE_EDGE, Profile
from esseen.kernels.fractional.results import estimate_of, read_series
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats, Integers
from esseen.kernels.model import Model
from esseen.kernels.stacks import transposed

# Of the step's bias in H and sigma. It is 2 for a short step, and less for a long one.
_ORDER = 1.5


@dataclass(frozen=True)
class Fit:
    """What `fit` found.

    Attributes:
        theta: The drift's parameters. Their covariance includes the uncertainty in H.
        hurst: H.
        sigma: The noise scale. Its error includes the uncertainty in H too.
        theta_given_hurst: The same values as `theta`, with the covariance that they would have if H were known.
    """

    theta: Estimate
    hurst: Estimate
    sigma: Estimate
    theta_given_hurst: Estimate


class _Noise(NamedTuple):
    """What a fit at one H says of the noise, for each path."""

    objective: Floats
    """Euler's log likelihood, at its top in theta and sigma."""
    slope_left: Floats
    """What is left of the step's bias in the objective's slope in H."""
    log_sigma: Floats
    log_sigma_left: Floats
    kurtosis: Floats
    pull: Floats
    excess: Floats


def fit(
    model: Model,
    x: ArrayLike,
    dt: float,
    *,
    method: str = "joint",
    bounds: Bounds = None,
    nodes: int = 32,
    debias: bool = True,
) -> Fit:
    """Estimate theta, H and sigma of dX = drift dt + sigma dW^H together.

    A small error in H moves theta much. So with s = d theta / dH, Cov theta = (that for a known H) + s s^T Var H.
    Fitting the drift biases H by about log(n) Var H, down for a level and up for a speed, so the limits of H and sigma
    reach that much further on both sides.

    Args:
        model: As for `Likelihood`. The size of its diffusion is ignored.
        x: A path of at least 16 values, or one in each row.
        dt: The time between values.
        method: "joint" takes the H that maximises the likelihood, with theta and sigma profiled out. "variations" takes
            it from `quadratic_variations`.
        bounds, nodes: As for `Likelihood`.
        debias: As for `Likelihood.mle`.
    """
    require_choice("method", method, ("joint", "variations"))
    flag("debias", debias)
    estimator = Estimator(Drift(model, bounds, nodes), positive("dt", dt))
    paths = read_series("x", x, FEWEST_VALUES)
    centred, n = estimator.centred(paths), paths.shape[1] - 1
    count, fields = len(model.parameters), len(_Noise._fields)
    reasons = np.full(len(paths), AT_THE_EDGE, dtype=object)

    def evaluate(hurst: float, rows: Integers) -> Floats:
        precision, parts = Precision(hurst, n), []
        for part, found in estimator.solutions(centred[rows], hurst, precision, debias):
            failed = found.outcome != OK
            reasons[rows[part][failed]] = found.outcome[failed]
            with np.errstate(all="ignore"):
                noise = _noise(centred[rows[part]], dt, hurst, precision, found)
                covariance = found.corrected.covariance_for(np.exp(2 * noise.log_sigma) * dt ** (2 * hurst))
            parts.append(
                np.column_stack(
                    [*noise, np.where(failed[:, None], np.nan, found.corrected.theta), _log_cholesky(covariance)]
                )
            )
        return np.concatenate(parts).T

    profile = Profile(evaluate, fields + count + count**2, rough_hurst(paths))
    if method == "joint":
        profile.climb()
    hurst_variance = profile.hurst_variance if method == "joint" else quadratic_variations(paths).se ** 2
    hurst, values, slopes = profile.hurst, profile.values, profile.slopes
    noise, sigma_slope = _Noise(*values[:fields]), _Noise(*slopes[:fields]).log_sigma
    theta, theta_slope = values[fields : fields + count].T, slopes[fields : fields + count].T
    given = _from_log_cholesky(values[fields + count :].T.reshape(-1, count, count))

    with np.errstate(all="ignore"):
        found = hurst_variance >= 0
        hurst_bias = math.log(n) * hurst_variance
        hurst_variance = hurst_variance + (hurst_variance * noise.slope_left) ** 2
        covariance = given + theta_slope[:, :, None] * theta_slope[:, None] * hurst_variance[:, None, None]
        sigma = np.exp(noise.log_sigma)
        own_variance = (np.maximum(noise.kurtosis, 3) - 1) / (4 * n) + noise.log_sigma_left**2
        log_sigma_se = np.sqrt(own_variance + sigma_slope**2 * hurst_variance)
        # A level's error is about sigma T^(H-1), whose log moves by log n for each unit of H.
        doubt = math.log(n) * np.sqrt(hurst_variance)
    found &= np.isfinite(theta[:, None] + covariance).all(axis=(1, 2))
    outcome = np.select([noise.excess > 1, found], [TOO_FAST, OK], reasons.astype(str))
    drift = estimator.estimate(x, paths, theta, covariance, outcome, noise.pull, doubt)
    outcome = np.atleast_1d(drift.outcome)

    def sigma_limits(level: float) -> Limits:
        reach = normal_reach(level) * log_sigma_se + np.abs(sigma_slope) * hurst_bias + count / n
        return sigma * np.exp(-reach), sigma * np.exp(reach)

    return Fit(
        drift,
        hurst_estimate(hurst, hurst_variance, outcome, x, hurst_bias),
        estimate_of(sigma, (sigma * log_sigma_se) ** 2, outcome, x, sigma_limits),
        estimator.estimate(x, paths, theta, given, outcome, noise.pull, np.zeros(len(paths))),
    )


def _noise(paths: Floats, dt: float, hurst: float, precision: Precision, solution: Solution) -> _Noise:
    """What the step leaves is measured on every second value, by residuals with and without the value in between.

    The two hold the same noise, so their difference has little of it.
    """
    n, found = paths.shape[1] - 1, solution.corrected
    objective = -n / 2 * np.log(solution.euler_variance) - precision.log_spread
    if found.thinned_shocks is None:
        residuals = np.diff(paths) - found.drift[:, :-1]
        slope_left = log_sigma_left = np.zeros(len(paths))
    else:
        residuals = shocks(paths, found.drift)
        coarse = shocks(every_second(paths), 2 * every_second(found.drift))
        summed = every_second(residuals[:, :-1] + residuals[:, 1:])[..., : coarse.shape[-1]]
        log_scales, slopes = whittle_terms(np.stack([summed, coarse, found.thinned_shocks]), hurst).mean(axis=2)
        share = found.stretch / (2**_ORDER - 1)
        log_sigma_left = share * (log_scales[1] - log_scales[0])
        slope_left = share * n * (slopes[2] - slopes[0])
    squares = fgn_whitener(hurst, n).whiten(residuals) ** 2
    variance = squares.mean(axis=1)
    log_sigma = np.log(variance) / 2 - hurst * math.log(dt)
    kurtosis = np.mean(squares**2, axis=1) / variance**2
    return _Noise(objective, slope_left, log_sigma, log_sigma_left, kurtosis, found.pull, found.excess)


def _log_cholesky(covariance: Floats) -> Floats:
    """L and log D of L D L^T, in one row for each matrix. Interpolated in this form, a covariance stays positive."""
    rest, out = covariance.copy(), np.zeros_like(covariance)
    with np.errstate(all="ignore"):
        for k in range(rest.shape[1]):
            out[:, k:, k] = rest[:, k:, k] / rest[:, k, k, None]
            out[:, k, k] = np.log(rest[:, k, k])
            rest -= rest[:, :, k, None] / rest[:, k, k, None, None] * rest[:, None, k]
    return out.reshape(len(out), -1)


def _from_log_cholesky(packed: Floats) -> Floats:
    lower = np.tril(packed, -1) + np.eye(packed.shape[1])
    return np.asarray(lower * np.exp(np.diagonal(packed, axis1=1, axis2=2))[:, None] @ transposed(lower))
