"""Fits a drift when H and the noise scale are unknown too, as they are with real data."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import flag, require_choice
from esseen.kernels.fractional.discretisation import damping, without_step_bias
from esseen.kernels.fractional.hurst import FEWEST_VALUES, quadratic_variations
from esseen.kernels.fractional.likelihood import Likelihood
from esseen.kernels.fractional.profile import AT_THE_EDGE, Profile
from esseen.kernels.fractional.results import OK, Estimate, read_series
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats, Integers
from esseen.kernels.model import Model


@dataclass(frozen=True)
class Fit:
    """The standard errors of theta and sigma include the uncertainty in H. `theta_given_hurst` leaves it out."""

    theta: Estimate
    hurst: Estimate
    sigma: Estimate
    theta_given_hurst: Estimate


def fit(
    model: Model,
    x: ArrayLike,
    dt: float,
    *,
    method: str = "joint",
    bounds: tuple[float, float] | None = None,
    nodes: int = 32,
    debias: bool = True,
) -> Fit:
    """theta, H and sigma of dX = drift dt + sigma dW^H, from a path or each row's. The model's diffusion is ignored.

    H maximises the likelihood with theta and sigma profiled out ("joint"), or comes from quadratic variations
    ("variations"). A small error in H moves theta much, so Var theta = (that for a known H) + (d theta/dH)^2 Var H.
    `bounds`, `nodes` and `debias` are as for `Likelihood`.
    """
    require_choice("method", method, ("joint", "variations"))
    likelihood, paths = Likelihood(model, 0.5, dt, bounds=bounds, nodes=nodes), read_series("x", x, FEWEST_VALUES)
    drift, n, reasons = likelihood.drift, paths.shape[1] - 1, np.full(len(paths), AT_THE_EDGE, dtype=object)

    def evaluate(hurst: float, rows: Integers) -> Floats:
        sums = likelihood.sums(paths[rows], hurst)
        theta, information, outcome = likelihood.maximise(sums)
        with np.errstate(all="ignore"):
            variance = (sums.squares - 2 * likelihood.value(sums, theta)) / n
            log_sigma, se = np.log(variance * drift.scale**2) / 2, np.sqrt(variance / information)
            objective = -n * (log_sigma + hurst * math.log(dt)) - np.log(fgn_whitener(hurst, n).spreads[:n]).sum()
        if flag("debias", debias) and drift.ou_rate:
            theta, se, outcome = without_step_bias(theta, se, outcome, drift.ou_rate * dt, hurst)
            log_sigma = log_sigma - np.log(damping(theta, drift.ou_rate * dt))
        reasons[rows[outcome != OK]] = outcome[outcome != OK]
        return np.stack([objective, theta, log_sigma, se])

    rough = quadratic_variations(paths)
    profile = Profile(evaluate, 4, rough.value)
    if method == "joint":
        profile.climb()
    hurst, hurst_variance = (profile.hurst, profile.hurst_variance) if method == "joint" else (rough.value, rough.se**2)
    (_, theta, log_sigma, se), (_, theta_slope, log_sigma_slope, _) = profile.values, profile.slopes
    with np.errstate(invalid="ignore"):
        theta_se, hurst_se = np.sqrt(se**2 + theta_slope**2 * hurst_variance), np.sqrt(hurst_variance)
        sigma_se = np.exp(log_sigma) * np.sqrt(1 / (2 * n) + log_sigma_slope**2 * hurst_variance)
    outcome = np.where(np.isfinite(theta + theta_se + hurst_se), OK, reasons.astype(str))
    pairs = [(theta, theta_se), (hurst, hurst_se), (np.exp(log_sigma), sigma_se), (theta, se)]
    return Fit(*(Estimate.of(value, error, outcome, x) for value, error in pairs))
