"""Exact innovations of a stationary Gaussian series in O(n log^2 n), and the way back.

With p_k the partial autocorrelations, the lattice starts from a_0(i) = b_0(i) = x_i and runs

    a_(k+1)(i) = a_k(i) - p_(k+1) b_k(i - 1),        b_(k+1)(i) = b_k(i - 1) - p_(k+1) a_k(i).

Then a_i(i) / s_i, with s_i^2 = c_0 prod (1 - p_k^2), is x times the inverse of the lower Cholesky factor. A run of m
stages is a 2 by 2 matrix of polynomials in the lag z, so an FFT carries the later half of a block past the stages of
the earlier half, and both halves go on alone. Run on the autocovariance itself, the same recursion finds the p_k
(Schur). Only the first column (u, v) of a matrix is kept, since the second is z^m (v(1/z), u(1/z)).
"""

import functools
from collections import deque

import numpy as np
from numba import types
from numpy.typing import NDArray
from scipy import fft

from esseen.kernels.compiling import inlined, kernel
from esseen.kernels.forecast import DONE, STOP, run_watched
from esseen.kernels.fractional.covariance import autocovariance
from esseen.kernels.lanes import CUBE, INDICES, MATRIX, VECTOR, Floats, Integers

LEAF = 512
"""A block of this length runs the plain lattice, which is then as fast as an FFT."""

_Spectra = NDArray[np.complex128]

_VALUES_AT_ONCE = 2**16
_BRIEF_PRODUCTS = 10**9
_LONGEST_SHORT = 2**13


class Whitener:
    """Turns series with this autocovariance into independent standard normals, and back.

    It serves series of up to len(covariance) - 1 values, which must be a power of two, and at least a leaf.

    Attributes:
        partial: The partial autocorrelations.
        spreads: The standard deviation of each value, given those before it.
    """

    def __init__(self, covariance: Floats) -> None:
        size = len(covariance) - 1
        self.partial = np.empty(size)
        lengths = [size >> level for level in range((size // LEAF).bit_length() - 1)]
        # For each block of each length, the spectra of u and v for the stages of its earlier half.
        self._levels = {length: np.empty((2, size // length, length // 2 + 1), np.complex128) for length in lengths}
        self._stages(np.stack([covariance[:-1], covariance[:-1]]), covariance[-1], 0)
        self.spreads = np.sqrt(covariance[0] * np.cumprod(np.append(1.0, 1 - self.partial[:-1] ** 2)))

    def _stages(self, rows: Floats, last: float, first: int) -> Floats:
        """Find the L stages from `first` on, from L values of a and b and one more of a. Return their u and v."""
        length = rows.shape[1]
        if length == LEAF:
            column = np.zeros((2, length))
            _schur_leaf(np.append(rows[0, 1:], last), rows[1].copy(), self.partial[first : first + length])
            _leaf_column(self.partial[first : first + length], column)
            return column
        half = length // 2
        earlier = fft.rfft(self._stages(rows[:, :half], rows[0, half], first), length)
        self._levels[length][:, first // length] = earlier
        # No stage reads the first value of a, so the last takes its place, where the FFT wraps around.
        rows[0, 0] = last
        carried = self.carry(rows[:, None], first)[:, 0]
        column = self._stages(carried[:, half:], carried[0, 0], first + half)
        if first + length == len(self.partial):
            # No values come after these stages, so their product is never used.
            return column
        later = fft.rfft(column, length)
        _multiply(later[:, None], 0, earlier[:, None, None])
        return np.asarray(fft.irfft(earlier, overwrite_x=True))

    def carry(self, state: Floats, first: int) -> Floats:
        """The a and b of the block at `first`, of shape (2, series, L), after its first L/2 stages, wrapped around."""
        return self._carry(state[:, :, None], first)[:, :, 0]

    def _carry(self, blocks: Floats, first: int) -> Floats:
        length, spectra = blocks.shape[-1], fft.rfft(blocks)
        _multiply(self._levels[length], first // length, spectra)
        return np.asarray(fft.irfft(spectra, overwrite_x=True))

    def finish(self, state: Floats, first: int, n: int) -> Floats:
        """The first n innovations of the block at `first`, from its a and b, which are overwritten."""
        length = state.shape[-1]
        while length > LEAF:
            # Only blocks whose later half holds data. They all go through one FFT.
            if used := -(-(n - length // 2) // length):
                blocks = state.reshape(2, state.shape[1], -1, length)[:, :, :used]
                blocks[..., length // 2 :] = self._carry(blocks, first)[..., length // 2 :]
            length //= 2
        _lattice_leaves(state, self.partial[first : first + n])
        return np.asarray(state[0, :, :n] / self.spreads[first : first + n])

    def whiten(self, series: Floats) -> Floats:
        """The innovations of each series along the last axis."""
        n = series.shape[-1]
        rows, size = series.reshape(-1, n), padded_length(n) if n > LEAF else n
        out, at_once = np.empty(rows.shape), max(_VALUES_AT_ONCE // size, 1)
        # A drift with a level has such a series for each path, and each stage only scales it by 1 - p.
        constant = (rows == rows[:, :1]).all(axis=1)
        if constant.any():
            out[constant] = rows[constant, :1] * np.cumprod(np.append(1, 1 - self.partial[: n - 1])) / self.spreads[:n]
        varying = np.flatnonzero(~constant)
        for first in range(0, len(varying), at_once):
            part = varying[first : first + at_once]
            state = np.zeros((2, len(part), size))
            state[:, :, :n] = rows[part]
            out[part] = self.finish(state, 0, n)
        return out.reshape(series.shape)

    def error_filter(self, order: int) -> Floats:
        """The weights, from lag 0 on, that give a value's error of prediction from the `order` values before it.

        They are u + z^m v(1/z) for the first `order` stages, which are one part of a leaf after some earlier halves.
        """
        first, partial, column = order // LEAF * LEAF, np.zeros(LEAF), np.zeros((2, LEAF))
        partial[: order - first] = self.partial[first:order]
        _leaf_column(partial, column)
        for length in sorted(self._levels):
            half = length // 2
            if order & half:
                product = self._levels[length][:, order // length].copy()
                _multiply(fft.rfft(column, length)[:, None], 0, product[:, None, None])
                column = fft.irfft(product)
            else:
                # Stages with p = 0 only delay b.
                column = np.stack([np.pad(column[0], (0, half)), np.pad(column[1], (half, 0))])
        return np.asarray(column[0] + np.append(0, column[1, :0:-1]))[: order + 1]

    def colour(self, innovations: Floats) -> Floats:
        """The inverse of `whiten`, by the Durbin-Levinson recursion, in O(n^2)."""
        n = innovations.shape[-1]
        series = np.ascontiguousarray(innovations.reshape(-1, n) * self.spreads[:n])
        driver = functools.partial(_levinson, self.partial, series)
        run_watched("Levinson's recursion", n * n, driver, brief=series.size * n < _BRIEF_PRODUCTS)
        return series.reshape(innovations.shape)


def padded_length(n: int) -> int:
    """The length of the shortest block that holds n values."""
    return max(1 << (n - 1).bit_length(), LEAF)


@functools.lru_cache(maxsize=128)
def _short_whitener(hurst: float, size: int) -> Whitener:
    return Whitener(autocovariance(hurst, size + 1))


# A long whitener takes about 200 bytes a value, so few of them are kept.
_long_whiteners: deque[tuple[float, Whitener]] = deque(maxlen=2)


def fgn_whitener(hurst: float, n: int) -> Whitener:
    """A whitener for at least n values of fractional Gaussian noise of unit variance."""
    if n <= _LONGEST_SHORT:
        return _short_whitener(hurst, padded_length(n))
    for its_hurst, whitener in _long_whiteners.copy():
        if its_hurst == hurst and len(whitener.partial) >= n:
            return whitener
    whitener = Whitener(autocovariance(hurst, padded_length(n) + 1))
    _long_whiteners.append((hurst, whitener))
    return whitener


@inlined
def _stage(a: Floats, b: Floats, p: float, count: int) -> None:
    """Callers leave b in place and move a on, so both are read at one index and the loop vectorises."""
    for i in range(count):
        a[i], b[i] = a[i] - p * b[i], b[i] - p * a[i]


@kernel(VECTOR, VECTOR, VECTOR)
def _schur_leaf(a: Floats, b: Floats, partial: Floats) -> None:
    for k in range(partial.size):
        partial[k] = a[k] / b[0]
        _stage(a[k:], b, partial[k], partial.size - k)


@kernel(VECTOR, MATRIX)
def _leaf_column(partial: Floats, column: Floats) -> None:
    """Fills zeros with the u and v of these stages."""
    column[0, 0] = 1.0
    for k in range(partial.size):
        _stage(column[0], column[1, partial.size - k - 1 :], partial[k], k + 1)


@kernel(CUBE, VECTOR)
def _lattice_leaves(state: Floats, partial: Floats) -> None:
    for series in range(state.shape[1]):
        for first in range(0, partial.size, LEAF):
            b, length = state[1, series, first:], min(LEAF, partial.size - first)
            for k in range(1, length):
                _stage(state[0, series, first + k :], b, partial[first + k - 1], length - k)


@kernel(types.complex128[:, :, ::1], types.int64, types.complex128[:, :, :, ::1])
def _multiply(columns: _Spectra, first_block: int, spectra: _Spectra) -> None:
    """Applies each block's matrix to spectra[:, series, block]. At half the FFT's length, z^m is 1 and -1 in turn."""
    for series in range(spectra.shape[1]):
        for block in range(spectra.shape[2]):
            u, v = columns[0, first_block + block], columns[1, first_block + block]
            a, b = spectra[0, series, block], spectra[1, series, block]
            for f in range(a.size):
                shifted = -b[f] if f & 1 else b[f]
                a[f], b[f] = u[f] * a[f] + v[f].conjugate() * shifted, v[f] * a[f] + u[f].conjugate() * shifted


@kernel(VECTOR, MATRIX, INDICES)
def _levinson(partial: Floats, series: Floats, status: Integers) -> None:
    """Adds to each scaled innovation the best prediction from the values before it."""
    n = series.shape[1]
    # At step i, the last i entries weigh x_0 to x_(i-1).
    weights = np.zeros(n)
    for i in range(1, n):
        if status[STOP]:
            return
        status[DONE] = i * i
        p, current = partial[i - 1], weights[n - i + 1 :]
        for j in range((i - 1) // 2):
            current[j], current[i - 2 - j] = current[j] - p * current[i - 2 - j], current[i - 2 - j] - p * current[j]
        if i % 2 == 0:
            current[i // 2 - 1] *= 1 - p
        weights[n - i] = p
        for row in range(series.shape[0]):
            series[row, i] += np.dot(weights[n - i :], series[row, :i])
