"""Correlated assets, seen through a standard Brownian motion z.

With s = t/T, z runs on a clock k(s), and B = sqrt(T) diag(sigma) R^(1/2) z for the correlation matrix R. Under
Black-Scholes log x = log x0 + (r - q - sigma^2/2) t + B and k(s) = s. Under Bachelier, dx = (r - q) x dt + sigma dW, so
x = exp((r - q) t) (x0 + B) and k'(s) = exp(-2 (r - q) t).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from esseen.kernels import elementary
from esseen.kernels.arguments import finite_array
from esseen.kernels.compiling import jitted, part
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import MATRIX, VECTOR, Floats, packs_of
from esseen.kernels.packs import WIDTH, read, spread, write

# Entries that were printed with six digits still count as equal.
_ROUNDING = 1e-6


class Assets(NamedTuple):
    """What a kernel needs to turn z into prices. B is `root` z, or if that is empty, `own` z + `common` sum(z).

    `start` and `growth` are log x0 and r - q - sigma^2/2 under Black-Scholes, and x0 and r - q under Bachelier.
    Without `with_prices`, only their logarithms are computed.
    """

    lognormal: bool
    with_prices: bool
    start: Floats
    growth: Floats
    own: Floats
    common: Floats
    root: Floats


ASSETS = types.NamedTuple([types.boolean, types.boolean, VECTOR, VECTOR, VECTOR, VECTOR, MATRIX], Assets)

PriceFunction = Callable[[Assets, Floats, Floats, Floats, Floats], None]
PRICE_FUNCTION = types.FunctionType(types.void(ASSETS, MATRIX, MATRIX, MATRIX, MATRIX))


def read_correlation(correlation: ArrayLike, assets: int) -> float | Floats:
    """One number if it holds between every two assets, and otherwise the matrix."""
    given = finite_array("correlation", correlation)
    if given.ndim:
        _require_correlations(given, assets)
        between = given[~np.eye(assets, dtype=bool)]
        if between.size and np.ptp(between):
            return _possible(given)
        given = np.asarray(between[0] if between.size else 0.0)
    lowest = -1 / max(assets - 1, 1)
    if not lowest <= given <= 1:
        raise InputError(
            f"A correlation of {given:g} is impossible among {assets} assets. It must lie in [{lowest:.4g}, 1]."
        )
    if given and assets == 1:
        raise InputError("One asset has no correlation. Leave it out, or give the number of assets.")
    return float(given)


def _require_correlations(matrix: Floats, assets: int) -> None:
    if matrix.shape != (assets, assets):
        raise InputError(
            f"correlation must be one number or a matrix of {assets} by {assets}, but has the shape {matrix.shape}."
        )
    for wrong, problem in [
        (np.diag(np.abs(np.diag(matrix) - 1) > _ROUNDING), "and not 1. If these are covariances, give correlations"),
        (np.abs(matrix) > 1 + _ROUNDING, "outside [-1, 1]. Give fractions, such as 0.3 for 30%"),
        (np.abs(matrix - matrix.T) > _ROUNDING, "but {mirror:g} the other way round. The matrix must be symmetric"),
    ]:
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            problem = problem.format(mirror=matrix[j, i])
            raise InputError(f"The correlation in row {i + 1}, column {j + 1} is {matrix[i, j]:g}, {problem}.")


def _possible(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -_ROUNDING:
        weights = vectors[:, 0] * np.sign(vectors[np.abs(vectors[:, 0]).argmax(), 0])
        largest = np.sort(np.argsort(-np.abs(weights))[:6])
        mix = " ".join(f"{weights[i]:+.2f} x{i + 1}" for i in largest).lstrip("+") + " ..." * (len(matrix) > 6)
        raise InputError(
            f"These correlations are impossible together: with each asset scaled to variance 1, {mix} would have the "
            f"variance {values[0]:.3g}. Correct them, or use statsmodels' corr_nearest for the nearest possible matrix."
        )
    return np.asarray((matrix + matrix.T) / 2)


def loadings(scales: Floats, correlation: float | Floats) -> tuple[Floats, Floats, Floats]:
    """`own`, `common` and `root` of `Assets`. The root is the symmetric one, which a singular matrix has too."""
    if isinstance(correlation, float):
        own = math.sqrt(1 - correlation)
        common = (math.sqrt(max(1 + (len(scales) - 1) * correlation, 0)) - own) / len(scales)
        return scales * own, scales * common, np.empty((0, 0))
    values, vectors = np.linalg.eigh(correlation)
    return scales, scales, np.ascontiguousarray(scales[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)


@jitted
def multiply(matrix: Floats, rows: Floats, out: Floats) -> None:
    """The top rows of `out` become the matrix times the top ones of `rows`."""
    last = len(matrix) - 1
    # Four sums at once keep the processor busy, and BLAS would spend more on copying than on these sums.
    for a in range(0, len(matrix), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for lane in packs_of(rows):
            first = second = third = fourth = spread(0.0)
            for i in range(matrix.shape[1]):
                x = read(rows, i, lane)
                first, second = first + matrix[a, i] * x, second + matrix[b, i] * x
                third, fourth = third + matrix[c, i] * x, fourth + matrix[d, i] * x
            write(out, a, lane, first)
            write(out, b, lane, second)
            write(out, c, lane, third)
            write(out, d, lane, fourth)


@part(PRICE_FUNCTION.signature)
def fill_prices(assets: Assets, when: Floats, z: Floats, logs: Floats, prices: Floats) -> None:
    """From the top rows of z. `when` is one row: t under Black-Scholes, and exp((r - q) t) under Bachelier."""
    count, dense = len(prices), assets.root.size > 0
    own, common, start, growth = assets.own, assets.common, assets.start, assets.growth
    moved = logs if assets.lognormal else prices
    if dense:
        multiply(assets.root, z, moved)
    shared = common[0] != 0 and not dense
    # The last row holds the sum of z until its own turn comes.
    for lane in range(0, z.shape[1] * shared, WIDTH):
        total = spread(0.0)
        for i in range(count):
            total = total + read(z, i, lane)
        write(moved, count - 1, lane, total)
    for i in range(count):
        x0, slope, alone, together = start[i], growth[i], own[i], common[i]
        for lane in packs_of(z):
            b, t = read(moved, i, lane) if dense else alone * read(z, i, lane), read(when, 0, lane)
            if shared:
                b = b + together * read(moved, count - 1, lane)
            write(moved, i, lane, (x0 + b) + slope * t if assets.lognormal else (x0 + b) * t)
    if assets.lognormal and assets.with_prices:
        for i in range(count):
            elementary.exp(moved, i, prices, i)
