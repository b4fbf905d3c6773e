"""What theory says of fractional Brownian motion and its diffusions. Nothing here touches a kernel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]


def fbm_covariance(times: Floats, hurst: float) -> Floats:
    s, t = np.meshgrid(times, times)
    return np.asarray(s ** (2 * hurst) + t ** (2 * hurst) - np.abs(s - t) ** (2 * hurst)) / 2


def fgn_autocovariance(lags: int, hurst: float) -> Floats:
    k = np.arange(lags)
    return np.asarray(((k + 1) ** (2 * hurst) - 2 * k ** (2 * hurst) + np.abs(k - 1) ** (2 * hurst)) / 2)


def stationary_fou_autocovariance(t: Any, hurst: float, theta: float) -> Any:
    """For |theta| t up to about 30."""
    p, x = 2 * hurst, abs(theta) * np.asarray(t)
    terms = special.gamma(p) * (np.exp(x) * special.gammaincc(p, x) + np.exp(-x)) - x**p / p * special.hyp1f1(
        1, p + 1, -x
    )
    return hurst / (2 * abs(theta) ** p) * terms


def fou_covariance(times: Floats, hurst: float, theta: float) -> Floats:
    """From X_0 = 0, which is the stationary process Y less exp(theta t) Y_0."""
    s, t = np.meshgrid(times, times)

    def r(lag: Any) -> Any:
        return stationary_fou_autocovariance(lag, hurst, theta)

    return np.asarray(
        r(np.abs(s - t)) - np.exp(theta * s) * r(t) - np.exp(theta * t) * r(s) + np.exp(theta * (s + t)) * r(0)
    )


def euler_fou_variance(n: int, dt: float, hurst: float, theta: float) -> float:
    weights, k = (1 + theta * dt) ** np.arange(n), np.arange(n)
    return float(dt ** (2 * hurst) * weights @ fgn_autocovariance(n, hurst)[np.abs(k[:, None] - k)] @ weights)


def martingale_variance(t: Any, hurst: float) -> Any:
    """v_t = t^(2-2H) / lambda_H (Norros, Valkeila and Virtamo)."""
    return (
        t ** (2 - 2 * hurst)
        * math.gamma(1.5 - hurst)
        / (2 * hurst * math.gamma(3 - 2 * hurst) * math.gamma(hurst + 0.5))
    )


def absolute_moment(p: float) -> float:
    return float(2 ** (p / 2) * math.gamma((p + 1) / 2) / math.sqrt(math.pi))


def lamperti_autocovariance(lags: Any, hurst: float) -> Floats:
    """Of the stationary process exp(-H s) W(exp s)."""
    decay = np.exp(-np.minimum(lags, 700))
    with np.errstate(divide="ignore"):
        rest = -np.expm1(2 * hurst * np.log1p(-decay))
    return np.asarray((decay**hurst + rest / decay**hurst) / 2)


def whittle_variance(hurst: float) -> float:
    """n Var H = 2 over the variance across frequencies of d log spectrum / dH."""
    turns = (np.arange(200_000) + 0.5) / 400_000

    def log_spectrum(h: float) -> Any:
        return np.log(special.zeta(2 * h + 1, turns) + special.zeta(2 * h + 1, 1 - turns))

    return float(2 / np.var((log_spectrum(hurst + 1e-5) - log_spectrum(hurst - 1e-5)) / 2e-5))
