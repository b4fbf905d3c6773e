"""Removes the bias that the Euler likelihood has on a fractional OU path that was sampled from continuous time."""

import functools

import numpy as np
from scipy import interpolate, special

from esseen.kernels.fractional.results import OK, Outcomes
from esseen.kernels.lanes import Floats

TOO_FAST = "reverts too fast for this dt"

_ALIASES = 24
# Past this share beyond the logarithm, the residuals have long memory: the limit comes slowly, and se is wrong.
_LARGEST_CORRECTION = 0.1


@functools.lru_cache(maxsize=128)
def _limit(hurst: float) -> interpolate.PchipInterpolator:
    """log of the true decay |theta| dt, as a function of the log of the limit of its estimate.

    The estimate regresses whitened increments on whitened levels, so its limit is the mean of 1 - cos(w) under the
    ratio of the sampled path's spectrum to that of fractional noise. For H = 1/2 that is 1 - exp(-decay).
    """
    logs = np.linspace(-40, np.log(np.pi), 1501)
    frequencies, decays = np.exp(logs), np.geomspace(1e-7, 4, 115)[:, None]
    turns = frequencies / (2 * np.pi)
    far = (special.zeta(2 * hurst + 1, _ALIASES + turns) + special.zeta(2 * hurst + 1, _ALIASES + 1 - turns)) / (
        2 * np.pi
    ) ** (2 * hurst + 1)
    path, noise = far + 0 * decays, far.copy()
    for alias in range(-_ALIASES, _ALIASES):
        w = np.abs(frequencies + 2 * np.pi * alias)
        path += w ** (1 - 2 * hurst) / (decays**2 + w**2)
        noise += w ** (-1 - 2 * hurst)
    versine = 2 * np.sin(frequencies / 2) ** 2
    ratio = path / noise * frequencies
    estimates = np.trapezoid(ratio, axis=1) / np.trapezoid(ratio / versine, axis=1)
    trusted = np.cumprod(np.abs(estimates / -np.expm1(-decays[:, 0]) - 1) < _LARGEST_CORRECTION).astype(bool)
    return interpolate.PchipInterpolator(np.log(estimates[trusted]), np.log(decays[trusted, 0]), extrapolate=False)


def damping(theta: Floats, unit: float) -> Floats:
    """The noise of an exact step is damped as the state is, on average over half the step."""
    return np.exp(theta * unit / 2)


def without_step_bias(
    theta: Floats, se: Floats, outcome: Outcomes, unit: float, hurst: float
) -> tuple[Floats, Floats, Outcomes]:
    """The theta whose estimate tends to this one, where theta `unit` is the growth in one step.

    log(1 + growth) alone removes the first order. Below H = 0.3 the next order is nearly as large, so the whole limit
    is inverted wherever the path reverts.
    """
    limit, growth = _limit(hurst), theta * unit
    with np.errstate(all="ignore"):
        level = np.log(-growth)
        reverts = level > limit.x[0]
        corrected = np.where(reverts, -np.exp(limit(level)), np.log1p(growth))
        slope = np.where(reverts, limit(level, 1) * corrected / growth, 1 / (1 + growth))
    return corrected / unit, se * slope, np.where((outcome == OK) & np.isnan(corrected), TOO_FAST, outcome)
