"""Fits fractional Gaussian noise whose H, mean and scale are all unknown."""

import numpy as np
from scipy import special

from esseen.kernels.estimate import OK, Estimate, Limits, normal_reach
from esseen.kernels.fractional.hurst import FEWEST_VALUES, least_error, rough_hurst
from esseen.kernels.fractional.intervals import student_reach
from esseen.kernels.fractional.profile import AT_THE_EDGE, Profile
from esseen.kernels.fractional.results import estimate_of, read_series
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.kernels.lanes import Floats

# In standard errors: a likelihood that still rises so steeply at the end of the range of H is not that of such noise.
_BEYOND_DOUBT = 5


def fit_noise(x: Floats) -> dict[str, Estimate]:
    """The "hurst", "mean" and "sigma" of the series in each row.

    H maximises the restricted likelihood, which is that of the differences between the values, so the unknown mean does
    not bias it. The mean and sigma are those of generalised least squares at that H.
    """
    series = read_series("x", x, FEWEST_VALUES)
    n, average = series.shape[1], series.mean(axis=1)
    centred = series - average[:, None]
    profile = Profile(lambda hurst, rows: _given(centred[rows], hurst), 5, rough_hurst(centred.cumsum(axis=1)))
    profile.climb()
    profile.stop_at_the_edges()
    hurst, hurst_se = profile.hurst, least_error(profile.hurst, n)
    _, offset, log_mean_se, log_sigma, kurtosis = profile.values
    rise, _, mean_slope, sigma_slope, _ = profile.slopes
    outcome = np.where(np.abs(rise) * hurst_se < _BEYOND_DOUBT, OK, AT_THE_EDGE)
    mean, mean_se, sigma = average + offset, np.exp(log_mean_se), np.exp(log_sigma)
    freedom = 2 * (n - 1) / (np.maximum(kurtosis, 3) - 1)

    def hurst_limits(level: float) -> Limits:
        # The error grows with H, so the upper limit takes the error that it would have itself.
        reach = normal_reach(level)
        upper = hurst + reach * least_error(hurst + reach * hurst_se, n)
        return (hurst - reach * hurst_se).clip(0), upper.clip(max=1)

    def inherited(slope: Floats, level: float) -> Limits:
        # How far the doubt about H moves the log of a scale down and up. The scale is taken to be a power of 1 - H,
        # since it has no bound as H nears 1.
        moves = slope * (1 - hurst) * np.log((1 - hurst) / (1 - np.stack(hurst_limits(level))))
        return -moves.min(axis=0), moves.max(axis=0)

    def mean_limits(level: float) -> Limits:
        reach = mean_se * student_reach(inherited(mean_slope, level)[1] / normal_reach(level), n, level)
        return mean - reach, mean + reach

    def sigma_limits(level: float) -> Limits:
        below, above = (np.log(special.chdtri(freedom, (1 + side * level) / 2) / freedom) / 2 for side in (-1, 1))
        down, up = inherited(sigma_slope, level)
        return sigma * np.exp(-np.hypot(below, down)), sigma * np.exp(np.hypot(above, up))

    sigma_variance = sigma**2 * (0.5 / freedom + (sigma_slope * hurst_se) ** 2)
    return {
        "hurst": estimate_of(hurst, hurst_se**2, outcome, x, hurst_limits),
        "mean": estimate_of(mean, mean_se**2, outcome, x, mean_limits),
        "sigma": estimate_of(sigma, sigma_variance, outcome, x, sigma_limits),
    }


def _given(series: Floats, hurst: float) -> Floats:
    """At this H: the restricted log likelihood, the mean, the logs of its error and of sigma, and the kurtosis."""
    n = series.shape[1]
    whitener = fgn_whitener(hurst, n)
    ones, white = whitener.whiten(np.ones(n)), whitener.whiten(series)
    mean = white @ ones / (ones @ ones)
    squares = (white - mean[:, None] * ones) ** 2
    with np.errstate(all="ignore"):
        log_sigma = np.log(squares.sum(axis=1) / (n - 1)) / 2
        log_weight = np.log(ones @ ones) / 2
        objective = -(n - 1) * log_sigma - np.log(whitener.spreads[:n]).sum() - log_weight
        kurtosis = np.mean(squares**2, axis=1) / squares.mean(axis=1) ** 2
    return np.stack([objective, mean, log_sigma - log_weight, log_sigma, kurtosis])
