"""Exact samplers of fractional noise, Brownian motion and OU, and Euler's scheme for any drift."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np
from numba import types
from numpy.typing import ArrayLike
from scipy import fft, linalg

from esseen.kernels.arguments import (
    Start,
    finite_array,
    path_count,
    positive,
    require_choice,
    starting_points,
    whole_number,
)
from esseen.kernels.compiling import kernel
from esseen.kernels.errors import InputError
from esseen.kernels.forecast import Forecast
from esseen.kernels.fractional.covariance import autocovariance, hurst_index
from esseen.kernels.fractional.drift import noise_scale
from esseen.kernels.fractional.fourier import LaneTransform, suits_the_lanes
from esseen.kernels.fractional.whitening import Whitener, padded_length
from esseen.kernels.lanes import LANE_FUNCTION, LANES, MATRIX, VECTOR, Floats, LaneFunction, load, new_rows
from esseen.kernels.model import Model
from esseen.kernels.noise import GAUSSIAN, draws, fill_draws
from esseen.kernels.philox import draw_key

Sampler = Callable[[np.random.Generator, int], Floats]

_LONGEST = {"circulant": 2**24, "levinson": 2**17, "cholesky": 2**13}
_VALUES_AT_ONCE, _VALUES_IN_A_PRODUCT = 2**16, 2**22
_DRAWING = "drawing the paths"


def fgn(
    rng: np.random.Generator, count: int, n: int, hurst: float, *, dt: float = 1.0, method: str = "circulant"
) -> Floats:
    """Draw fractional Gaussian noise: increments of fractional Brownian motion, with shape (count, n).

    Args:
        rng: The generator that decides every draw.
        count: The number of paths.
        n: The number of steps.
        hurst: H, from 0.01 to 0.99.
        dt: The length of a step, whose increment has the variance dt^2H.
        method: Each is exact. "circulant" (Davies and Harte) takes O(n log n) a path, for up to 2^24 steps. "levinson"
            and "cholesky" take O(n^2), for up to 2^17 and 2^13.
    """
    noise = _noise_sampler(hurst_index(hurst), 0.0, _length(n, method), method)(rng, path_count(count, n))
    if dt != 1:
        noise *= positive("dt", dt) ** hurst
    return noise


def fbm(
    rng: np.random.Generator, count: int, n: int, hurst: float, *, horizon: float = 1.0, method: str = "circulant"
) -> Floats:
    """Draw fractional Brownian motion at n + 1 even times from 0 to the horizon, with shape (count, n + 1).

    It starts at 0, and has the variance t^2H at time t. The other arguments are those of `fgn`.
    """
    noise = fgn(rng, count, n, hurst, dt=positive("horizon", horizon) / whole_number("n", n), method=method)
    return _recursion(noise, np.zeros(count), 1.0)


def fou(
    rng: np.random.Generator,
    count: int,
    n: int,
    hurst: float,
    *,
    theta: float,
    dt: float,
    sigma: float = 1.0,
    x0: Start = 0.0,
    method: str = "circulant",
) -> Floats:
    """Draw fractional Ornstein-Uhlenbeck paths exactly, at n + 1 times dt apart, with shape (count, n + 1).

    dX = theta X dt + sigma dW^H, so X_(i+1) = exp(theta dt) X_i + xi_i, where the xi_i are stationary and have a known
    autocovariance. The arguments that are not listed are those of `fgn`.

    Args:
        theta: The path reverts to 0 if this is negative. |theta| dt may be at most 30.
        sigma: The scale of the noise.
        x0: The start: a number, or a function `x0(rng, count)` that draws one for each path.
    """
    growth = float(finite_array("theta", theta)) * positive("dt", dt)
    noise = _noise_sampler(hurst_index(hurst), growth, _length(n, method), method)(rng, path_count(count, n))
    noise *= positive("sigma", sigma) * dt**hurst
    return _recursion(noise, starting_points("x0", x0, ["x"], rng, count)[:, 0], math.exp(growth))


def euler(
    rng: np.random.Generator,
    count: int,
    n: int,
    hurst: float,
    *,
    model: Model,
    dt: float,
    theta: ArrayLike | Mapping[str, float] | None = None,
    x0: Start = 0.0,
) -> Floats:
    """Draw paths of any drift by Euler's scheme, at n + 1 times dt apart, with shape (count, n + 1).

    X_(i+1) = X_i + drift(t_i, X_i) dt + diffusion (W^H_(i+1) - W^H_i). The arguments that are not listed are those of
    `fgn`.

    Args:
        model: One dimension, and a constant diffusion.
        theta: The values of its parameters, as a list or by name.
        x0: The start: a number, or a function `x0(rng, count)` that draws one for each path.
    """
    scale, parameters = noise_scale(model), model.parameter_values("theta", theta).reshape(1, -1)
    noise = fgn(rng, count, n, hurst, dt=dt)
    paths = np.empty((n + 1, count))
    paths[0] = starting_points("x0", x0, model.state, rng, count)[:, 0]
    np.multiply(noise.T, scale, out=paths[1:])
    code = model.drift_code
    _drive(code.function, code.rows, model.constant_values, parameters, float(dt), paths)
    return np.ascontiguousarray(paths.T)


def stationary(rng: np.random.Generator, count: int, covariance: ArrayLike, *, method: str = "circulant") -> Floats:
    """Draw stationary Gaussian series of mean 0, with shape (count, len(covariance)).

    Args:
        rng, count: As for `fgn`.
        covariance: The autocovariance at lags 0, 1, 2...
        method: "circulant", which refuses a covariance that has no circulant embedding, or "cholesky".
    """
    lags = finite_array("covariance", covariance)
    if lags.ndim != 1 or len(lags) < 2 or lags[0] <= 0:
        raise InputError("covariance must list the autocovariance at two or more lags, from a positive variance on.")
    if method == "levinson":
        raise InputError("stationary takes the methods 'circulant' and 'cholesky'.")
    n = _length(len(lags), method)
    return (_circulant(lags, n) if method == "circulant" else _cholesky(lags))(rng, path_count(count, n))


def _length(n: int, method: str) -> int:
    require_choice("method", method, _LONGEST)
    if whole_number("n", n) > _LONGEST[method]:
        raise InputError(f"The {method} method takes up to {_LONGEST[method]:,} steps, not {n:,}.")
    return int(n)


@functools.lru_cache(maxsize=8)
def _noise_sampler(hurst: float, growth: float, n: int, method: str) -> Sampler:
    if method == "circulant":
        return _circulant(autocovariance(hurst, fft.next_fast_len(n) + 1, growth), n)
    if method == "cholesky":
        return _cholesky(autocovariance(hurst, n, growth))
    whitener = Whitener(autocovariance(hurst, padded_length(n) + 1, growth))
    return lambda rng, count: whitener.colour(draws(rng, count, n))


def _cholesky(covariance: Floats) -> Sampler:
    try:
        root = linalg.cholesky(linalg.toeplitz(covariance))
    except linalg.LinAlgError:
        raise InputError("This is no autocovariance: its matrix is not positive definite.") from None
    at_once = _VALUES_IN_A_PRODUCT // len(root)

    def sample(rng: np.random.Generator, count: int) -> Floats:
        noise, out = draws(rng, count, len(root)), np.empty((count, len(root)))
        for first in Forecast(_DRAWING).over(range(0, count, at_once)):
            np.matmul(noise[first : first + at_once], root, out=out[first : first + at_once])
        return out

    return sample


def _circulant(covariance: Floats, n: int) -> Sampler:
    """The covariance wraps into a circulant matrix, which an FFT diagonalises. One complex FFT gives two paths."""
    eigenvalues = fft.fft(np.concatenate([covariance, covariance[-2:0:-1]])).real
    if eigenvalues.min() < -1e-13 * eigenvalues.max():
        raise InputError("This covariance has no circulant embedding at this length. Use another method=.")
    size = len(eigenvalues)
    amplitudes = np.sqrt(eigenvalues.clip(0) / size)
    transform = LaneTransform(amplitudes) if suits_the_lanes(size) else functools.partial(_transform, amplitudes)
    pairs_at_once = 4 * max(_VALUES_AT_ONCE // (8 * size), 1)

    def sample(rng: np.random.Generator, count: int) -> Floats:
        out = np.empty((count + count % 2, n))
        # Frequencies take the lanes, so that each path's draws lie together.
        noise = np.empty((min(pairs_at_once, len(out) // 2), 2 * size))
        firsts = range(0, count, 2 * pairs_at_once)
        for first, key in zip(Forecast(_DRAWING).over(firsts), draw_key(rng, len(firsts)), strict=True):
            pairs = out[first : first + 2 * pairs_at_once].reshape(-1, 2, n)
            fill_draws(GAUSSIAN, key, noise[: len(pairs)])
            transform(noise[: len(pairs)], pairs)
        return out[:count]

    return sample


def _transform(amplitudes: Floats, noise: Floats, pairs: Floats) -> None:
    """What `LaneTransform` does, at any length."""
    # SciPy works on copies of several rows at once, which pays only while those fit in the cache.
    at_once = len(noise) if noise.shape[1] <= _VALUES_AT_ONCE else 1
    for first in range(0, len(noise), at_once):
        rows = slice(first, first + at_once)
        spectra = noise[rows].view(np.complex128)
        spectra *= amplitudes
        paths = fft.fft(spectra, overwrite_x=True)[:, : pairs.shape[2]]
        pairs[rows, 0], pairs[rows, 1] = paths.real, paths.imag


def _recursion(noise: Floats, start: Floats, kept: float) -> Floats:
    paths = np.empty((len(noise), noise.shape[1] + 1))
    paths[:, 0], paths[:, 1:] = start, noise
    _accumulate(kept, paths)
    return paths


@kernel(types.float64, MATRIX)
def _accumulate(kept: float, paths: Floats) -> None:
    for row in range(paths.shape[0]):
        x = paths[row, 0]
        for i in range(1, paths.shape[1]):
            x = paths[row, i] = kept * x + paths[row, i]


@kernel(LANE_FUNCTION, types.int64, VECTOR, MATRIX, types.float64, MATRIX)
def _drive(evaluate: LaneFunction, rows: int, constants: Floats, parameters: Floats, dt: float, paths: Floats) -> None:
    """Row 0 of `paths` holds the starts, and the later rows hold the noise that the states replace."""
    count = paths.shape[1]
    x, theta, drift = new_rows(1, count), new_rows(parameters.shape[1], count), new_rows(rows, count)
    load(parameters, 0, theta)
    for first in range(0, count, LANES):
        used = min(LANES, count - first)
        for lane in range(used):
            x[0, lane] = paths[0, first + lane]
        for i in range(1, paths.shape[0]):
            evaluate((i - 1) * dt, x, theta, constants, drift)
            now = paths[i, first:]
            for lane in range(used):
                x[0, lane] = now[lane] = x[0, lane] + drift[0, lane] * dt + now[lane]
