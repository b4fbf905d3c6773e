"""Estimates of the Hurst index from a series of unknown scale."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, interpolate, special

from esseen.kernels.estimate import OK, Estimate, Limits, Outcomes, normal_reach
from esseen.kernels.fractional.covariance import HIGHEST_HURST, LOWEST_HURST, autocovariance
from esseen.kernels.fractional.profile import AT_THE_EDGE, Profile
from esseen.kernels.fractional.results import estimate_of, read_series
from esseen.kernels.lanes import Floats, Integers

FEWEST_VALUES = 16
_GRID, _NUDGE = np.linspace(LOWEST_HURST, HIGHEST_HURST, 50), 1e-5
# From this length on, the information in each value hardly changes.
_LONG = 4096


def quadratic_variations(x: ArrayLike) -> Estimate:
    """Estimate H from a path of at least 16 values and of any scale, or from each row's.

    It is half the log2 of the ratio of the mean squared second differences at lags 2 and 1. Second differences all
    but remove a smooth drift, so this suits diffusions too (Istas and Lang).
    """
    paths = read_series("x", x, FEWEST_VALUES)
    hurst = rough_hurst(paths)
    outcome = np.where((hurst >= LOWEST_HURST) & (hurst <= HIGHEST_HURST), OK, AT_THE_EDGE)
    variance = _variations_variance()(hurst.clip(LOWEST_HURST, HIGHEST_HURST)) / (paths.shape[1] - 3)
    return hurst_estimate(hurst, variance, outcome, x)


def rough_hurst(paths: Floats) -> Floats:
    """The estimate of `quadratic_variations`, even out of range. A search starts from it.

    A start from the middle of the range could take a rough path for a smooth one that reverts very fast.
    """
    near, far = (np.square(paths[:, 2 * a :] - 2 * paths[:, a:-a] + paths[:, : -2 * a]).mean(axis=1) for a in (1, 2))
    with np.errstate(all="ignore"):
        return np.asarray(np.log2(far / near) / 2)


@functools.cache
def _variations_variance() -> interpolate.CubicSpline:
    """n Var H = (C_11 + C_22 - 2 C_12) / (2 log^2 2), with C_ab the sum of squared correlations at all shifts."""
    grid, filters = np.linspace(LOWEST_HURST, HIGHEST_HURST, 21), ([1.0, -1.0], [1.0, 1.0, -1.0, -1.0])
    variances = []
    for hurst in grid:
        lags = autocovariance(hurst, 2000)
        both_ways = np.concatenate([lags[:0:-1], lags])
        cross = [[np.convolve(both_ways, np.correlate(f, g, "full"), "valid") for g in filters] for f in filters]
        c = [[np.square(cross[i][j]).sum() / (cross[i][i].max() * cross[j][j].max()) for j in (0, 1)] for i in (0, 1)]
        variances.append((c[0][0] + c[1][1] - 2 * c[0][1]) / (2 * np.log(2) ** 2))
    return interpolate.CubicSpline(grid, variances)


def whittle(noise: ArrayLike) -> Estimate:
    """Estimate H from at least 16 values of fractional Gaussian noise of any mean and scale, or from each row's.

    It maximises Whittle's likelihood of the periodogram. The increments of a diffusion are not such noise, and their
    drift biases this estimate: use `fit` for those.
    """
    series = read_series("noise", noise, FEWEST_VALUES)
    n = series.shape[1]
    periodogram = np.abs(fft.rfft(series - series.mean(axis=1, keepdims=True))[:, 1 : (n + 1) // 2]) ** 2

    def evaluate(hurst: float, rows: Integers) -> Floats:
        shape = _spectrum(hurst, n)
        with np.errstate(divide="ignore"):
            return np.asarray(-len(shape) * np.log(periodogram[rows] @ (1 / shape)))[None]

    profile = Profile(evaluate, 1, rough_hurst(series.cumsum(axis=1)))
    profile.climb()
    variance = profile.hurst_variance
    outcome = np.where((variance >= 0) & (variance < np.inf), OK, AT_THE_EDGE)
    return hurst_estimate(profile.hurst, variance, outcome, noise)


def hurst_estimate(
    hurst: Floats, variance: Floats, outcome: Outcomes, like: ArrayLike, bias: Floats | float = 0.0
) -> Estimate:
    """With the normal law's limits, which reach further by the size of any bias."""

    def limits(level: float) -> Limits:
        reach = normal_reach(level) * np.sqrt(variance) + bias
        return (hurst - reach).clip(0, 1), (hurst + reach).clip(0, 1)

    return estimate_of(hurst, variance, outcome, like, limits)


def whittle_terms(noise: Floats, hurst: float) -> Floats:
    """For each series along the last axis: the log of its scale, and the slope in H of its log likelihood per value."""
    n = noise.shape[-1]
    weighted = np.abs(fft.rfft(noise)[..., 1 : (n + 1) // 2]) ** 2 / _spectrum(hurst, n)
    total = weighted.sum(axis=-1)
    return np.stack([np.log(total) / 2, weighted @ _spectrum_slope(hurst, n) / (2 * total)])


def least_error(hurst: Floats, n: int) -> Floats:
    """The standard error of H from n values of noise, by the information in their periodogram."""
    return np.asarray(np.interp(hurst, _GRID, _root_errors(min(n, _LONG))) / np.sqrt(n))


@functools.lru_cache(maxsize=8)
def _root_errors(n: int) -> Floats:
    return np.array([np.sqrt(n / np.sum(_spectrum_slope(hurst, n) ** 2)) for hurst in _GRID])


def _spectrum_slope(hurst: float, n: int) -> Floats:
    """Of its log, in H."""
    return np.asarray(np.log(_spectrum(hurst + _NUDGE, n) / _spectrum(hurst, n)) / _NUDGE)


@functools.lru_cache(maxsize=16)
def _spectrum(hurst: float, n: int) -> Floats:
    """Of fractional Gaussian noise at the Fourier frequencies, scaled to a geometric mean of 1."""
    power, turns = 2 * hurst + 1, np.arange(1, (n + 1) // 2) / n
    # The aliases are smooth, and zeta is slow.
    aliases = np.polynomial.Chebyshev.interpolate(
        lambda turn: special.zeta(power, 1 + turn) + special.zeta(power, 1 - turn), 14, (0, 0.5)
    )
    shape = np.sin(np.pi * turns) ** 2 * (turns**-power + aliases(turns))
    return np.asarray(shape / np.exp(np.log(shape).mean()))
