"""Exact series of the models that `esseen fit` estimates, drawn with NumPy alone. The step is the unit of time."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg

Floats = NDArray[np.float64]


def ornstein_uhlenbeck(rng: Generator, count: int, length: int, speed: float, start: float) -> Floats:
    """With a mean of 0 and a sigma of 1. `start` is in stationary standard deviations."""
    kept = np.exp(-speed)
    shocks = rng.normal(0, np.sqrt(-np.expm1(-2 * speed) / (2 * speed)), (length, count))
    shocks[0] = start / np.sqrt(2 * speed)
    for step in range(1, length):
        shocks[step] += kept * shocks[step - 1]
    return np.ascontiguousarray(shocks.T)


def cox_ingersoll_ross(rng: Generator, count: int, length: int, speed: float, sigma: float) -> Floats:
    """Stationary, with a mean of 1. Each step is a Poisson mixture of gamma laws."""
    shape = 2 * speed / sigma**2
    scale = -np.expm1(-speed) / shape
    series = np.empty((length, count))
    series[0] = rng.gamma(shape, 1 / shape, count)
    for step in range(1, length):
        series[step] = rng.gamma(shape + rng.poisson(np.exp(-speed) * series[step - 1] / scale), scale)
    return np.ascontiguousarray(series.T)


def fractional_noise(rng: Generator, count: int, length: int, hurst: float) -> Floats:
    """With a mean of 0 and a standard deviation of 1, by the Cholesky factor of its covariance."""
    covariance = np.diff(np.abs(np.arange(-1.0, length + 1)) ** (2 * hurst), 2) / 2
    return np.asarray(rng.standard_normal((count, length)) @ linalg.cholesky(linalg.toeplitz(covariance)))
