"""A simulated test of the root of an autoregression, which holds at and near a unit root, from any start.

In y_(i+1) = c + root y_i + s e_i with y_0 = 0, the mean and variance of y_(i+1) - root y_i are sufficient for c and s.
Given them, the normal e_i are uniform on a sphere. So the law of the root's t statistic depends only on n, the root and
the push, which is that mean over its standard error. Its quantiles are simulated on a grid, and interpolated.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy import interpolate

from esseen.kernels.estimate import HIGHEST_LEVEL, LARGEST_SHIFT, normal_reach, normal_score, student_score
from esseen.kernels.lanes import Floats

_REPLICATES = 16_000
# Longer series have all but the same law at the same number of reversion times.
_MOST_STEPS = 100
_REVERSIONS = np.array([-16, -10, -7, -5, -3.5, -2.5, -1.5, -0.7, 0, 0.7, 1.5, 2.5, 4, 6, 9, 14, 22, 36, 70, 150])
_PUSHES = np.linspace(0, 1, 13)
_CANDIDATES, _OUTLINE = 101, 61


def root_score(t: Floats, root: Floats, push: Floats, n: int, level: float, seed: int) -> Floats:
    """The t statistic of n steps, scaled so that the test rejects where a standard normal one would."""
    reversions = 2 * n * (1 - root) / (1 + root.clip(0))
    push = np.abs(push) / (np.abs(push) + _push_unit(reversions))
    table = _table(min(n, _MOST_STEPS), min(level, HIGHEST_LEVEL), seed)
    centre, spread = np.moveaxis(table((_squeezed(reversions), push)), -1, 0)
    return np.asarray((normal_score(t, n - 2) - centre) / spread)


def accepted(score: Callable[[Floats], Floats], n: int, level: float) -> tuple[Floats, Floats]:
    """For each series, t statistics across the range that the test accepts, and the room left for a second score.

    `score` maps t statistics to a row of `root_score` for each series. The squares of a score and its room add up to
    that of the normal critical value.
    """
    reach = normal_reach(level)
    t = student_score((reach + LARGEST_SHIFT) * np.linspace(-1, 1, _CANDIDATES), n - 2)
    scores = score(t)
    first, last = _crossing(t, scores, -reach), _crossing(t[::-1], -scores[:, ::-1], -reach)
    t = first + (last - first) * (1 - np.cos(np.linspace(0, np.pi, _OUTLINE))) / 2
    return t, np.sqrt((reach**2 - score(t) ** 2).clip(0))


def _crossing(t: Floats, scores: Floats, limit: float) -> Floats:
    """For each row of scores, the t at which it first rises to the limit."""
    after = np.argmax(scores >= limit, axis=1, keepdims=True).clip(1)
    low, high = (np.take_along_axis(scores, index, axis=1) for index in (after - 1, after))
    return np.asarray(t[after - 1] + (t[after] - t[after - 1]) * (limit - low) / (high - low))


def _squeezed(reversions: Floats) -> Floats:
    return np.asarray(reversions / (np.abs(reversions) + 10))


def _push_unit(reversions: Floats) -> Floats:
    """About the push at which the way from the start to the mean moves the series as much as the noise does."""
    return np.asarray(2 + np.abs(reversions) / 2)


@functools.lru_cache(maxsize=8)
def _table(n: int, level: float, seed: int) -> interpolate.RegularGridInterpolator:
    """The middle of the two critical values, and their distance as a share of the normal law's."""
    shocks = np.random.default_rng(seed).standard_normal((n, _REPLICATES))
    shocks -= shocks.mean(axis=0)
    shocks /= shocks.std(axis=0, ddof=1)
    grid = _REVERSIONS[(-n / 2 <= _REVERSIONS) & (2 * n >= _REVERSIONS)]
    # The law is Student's at the edges: for an endless push, and for endless reversion or explosion.
    table = np.full((len(grid) + 2, len(_PUSHES), 2), [0.0, 1.0])
    noise = np.zeros_like(shocks)
    for row, reversions in enumerate(grid, 1):
        root = (2 * n - reversions) / (2 * n + reversions)
        for i in range(1, n):
            noise[i] = root * noise[i - 1] + shocks[i - 1]
        way = np.append(0, np.cumsum(root ** np.arange(n - 1))) / np.sqrt(n)
        way -= way.mean()
        push = (_push_unit(reversions) * _PUSHES[:-1] / (1 - _PUSHES[:-1]))[:, None]
        products = push * (way @ shocks) + np.einsum("ij,ij->j", noise, shocks)
        squares = push**2 * (way @ way) + 2 * push * (way @ noise)
        squares += np.einsum("ij,ij->j", noise, noise) - n * noise.mean(axis=0) ** 2
        t = products * np.sqrt((n - 2) / ((n - 1) * squares - products**2))
        lower, upper = normal_score(np.quantile(t, [(1 - level) / 2, (1 + level) / 2], axis=1), n - 2)
        table[row, :-1] = np.column_stack([(upper + lower) / 2, (upper - lower) / (2 * normal_reach(level))])
    return interpolate.RegularGridInterpolator(([-1, *_squeezed(grid), 1], _PUSHES), table, bounds_error=False)
