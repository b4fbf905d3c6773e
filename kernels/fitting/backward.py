"""The mean and the variance of each step of a diffusion whose formulas do not depend on time, for steps of any length.

With the generator L = b d/dx + (s^2 / 2) d^2/dx^2, the mean change m and the variance v of a step from x solve
Kolmogorov's backward equations m_t = L m + b and v_t = L v + s^2 (1 + m_x)^2, from m = v = 0. In this form nothing
cancels at a short step. They are solved by central differences on a grid that is even in the integral of 1 / s, and by
implicit Euler steps with Richardson's extrapolation. The work does not grow with the series.
"""

import numpy as np
from scipy import sparse

from esseen.kernels.compiling import allocating, jitted, kernel
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.lanes import CUBE, INDICES, MATRIX, VECTOR, Floats, Integers

_NODES = 96
_FEWEST_TIME_STEPS, _STEPS_A_REVERSION, _MOST_TIME_STEPS = 2, 4, 256
# For solutions with 1, 2, 4 and 8 times the fewest time steps. They cancel the errors of orders 1 to 3.
_RICHARDSON = (-1 / 21, 2 / 3, -8 / 3, 64 / 21)
# In standard deviations of the longest step.
_BEYOND_THE_SERIES = 6.0
_TOWARDS_AN_END = np.geomspace(1e-9, 1, 256)


class BackwardMoments:
    """The moments of these steps, on a grid that suits the parameters `near`. Each `refinement` halves its spacing."""

    def __init__(self, equation: Equation, steps: Steps, near: Floats, refinement: int = 0, time: float = 0.0) -> None:
        """A formula that depends on t is held at `time`."""
        self._equation = equation
        self._time = time
        self._lengths, kinds = np.unique(steps.lengths, return_inverse=True)
        reversions = abs(equation.speed(steps.thinned(2000), near)) * self._lengths
        time_steps = np.ceil(_STEPS_A_REVERSION * reversions).clip(_FEWEST_TIME_STEPS, _MOST_TIME_STEPS)
        self._time_steps = time_steps.astype(np.int64) << (refinement + 1) // 2
        self._nodes = self._grid(steps, near, _NODES << refinement)
        self._within_series = (steps.lowest <= self._nodes) & (self._nodes <= steps.highest)
        self._interpolation = _cubic_interpolation(self._nodes, steps.before, kinds, len(self._lengths))

    def __call__(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean change and the variance, with a row for each step and a column for each row of parameters."""
        arguments = self._nodes[:, None], self._time, *points.T
        drift = np.ascontiguousarray(self._equation.drift(*arguments))
        diffusion = self._equation.diffusion(*arguments)
        squares = np.square(diffusion, order="C")
        # Other parameters may move the edge of the domain. Beyond the series, paths then stop there.
        undefined = np.isnan(drift) | ~(diffusion >= 0)
        drift[undefined] = squares[undefined] = 0.0
        squares[:, undefined[self._within_series].any(axis=0)] = np.nan
        means, variances = np.zeros((2, len(self._lengths), *drift.shape))
        _solve(self._nodes, drift, squares, self._lengths, self._time_steps, means, variances)
        columns = len(points)
        return self._interpolation @ means.reshape(-1, columns), self._interpolation @ variances.reshape(-1, columns)

    def _grid(self, steps: Steps, near: Floats, count: int) -> Floats:
        low, high = steps.lowest, steps.highest
        first, last = self._equation.domain(steps, near)
        # Fine near the series' extremes and the domain's, where the diffusion may vanish.
        ways = [(first, high), (last, low), (low, first), (high, last)]
        pieces = [start + (end - start) * _TOWARDS_AN_END for start, end in ways]
        mesh = np.unique(np.concatenate([[first, last], np.linspace(low, high, 256), *pieces]).clip(first, last))
        diffusion = self._equation.diffusion((mesh[1:] + mesh[:-1]) / 2, self._time, *near)
        widths = np.nan_to_num(np.diff(mesh) / np.abs(diffusion), posinf=0)
        # Summed from the middle, since the integral may be huge towards an end.
        middle = int(mesh.searchsorted((low + high) / 2))
        distances = np.concatenate([-np.cumsum(widths[:middle][::-1])[::-1], [0], np.cumsum(widths[middle:])])
        reach = _BEYOND_THE_SERIES * np.sqrt(self._lengths[-1])
        ends = (np.interp([low, high], mesh, distances) + np.array([-reach, reach])).clip(distances[0], distances[-1])
        return np.unique(np.interp(np.linspace(ends[0], ends[1], count), distances, mesh))


def _cubic_interpolation(nodes: Floats, x: Floats, kinds: Integers, count: int) -> sparse.csr_array:
    """The matrix from `count` functions on the nodes, one after another, to function kinds[i] at each x[i]."""
    first = (nodes.searchsorted(x) - 2).clip(0, len(nodes) - 4)
    near = [nodes[first + offset] for offset in range(4)]
    weights = np.ones((len(x), 4))
    for own in range(4):
        for other in {0, 1, 2, 3} - {own}:
            weights[:, own] *= (x - near[other]) / (near[own] - near[other])
    columns = (kinds * len(nodes) + first)[:, None] + np.arange(4)
    rows = np.arange(0, weights.size + 1, 4)
    return sparse.csr_array((weights.ravel(), columns.ravel(), rows), shape=(len(x), count * len(nodes)))


@allocating
def _generator(nodes: Floats, drift: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The rates down and up from each node. At an end the solution is taken to be straight, and nothing flows out."""
    down, up = np.zeros(drift.shape), np.zeros(drift.shape)
    last = len(nodes) - 1
    for column in range(drift.shape[1]):
        up[0, column] = max(drift[0, column], 0.0) / (nodes[1] - nodes[0])
        down[last, column] = max(-drift[last, column], 0.0) / (nodes[last] - nodes[last - 1])
    for i in range(1, last):
        below, above = nodes[i] - nodes[i - 1], nodes[i + 1] - nodes[i]
        for column in range(drift.shape[1]):
            down[i, column] = (squares[i, column] / below - drift[i, column]) / (below + above)
            up[i, column] = (squares[i, column] / above + drift[i, column]) / (below + above)
    return down, up


@jitted
def _factorise(down: Floats, up: Floats, step: float, factors: Floats) -> None:
    """Thomas's algorithm for 1 - step L: the inverse pivots, and the weights of the node below and of that above."""
    for i in range(len(down)):
        for column in range(down.shape[1]):
            carried = factors[2, i - 1, column] if i else 0.0
            inverse = 1 / (1 + step * (up[i, column] + down[i, column] * (1 - carried)))
            factors[0, i, column] = inverse
            factors[1, i, column] = step * down[i, column] * inverse
            factors[2, i, column] = step * up[i, column] * inverse


@jitted
def _implicit_step(factors: Floats, step: float, source: Floats, u: Floats) -> None:
    """Replace u by the solution w of (1 - step L) w = u + step source."""
    for i in range(len(u)):
        below = max(i - 1, 0)
        for column in range(u.shape[1]):
            own = (u[i, column] + step * source[i, column]) * factors[0, i, column]
            u[i, column] = own + factors[1, i, column] * u[below, column]
    for i in range(len(u) - 2, -1, -1):
        for column in range(u.shape[1]):
            u[i, column] += factors[2, i, column] * u[i + 1, column]


@jitted
def _variance_source(nodes: Floats, squares: Floats, mean: Floats, out: Floats) -> None:
    for i in range(len(nodes)):
        below, above = max(i - 1, 0), min(i + 1, len(nodes) - 1)
        inverse = 1 / (nodes[above] - nodes[below])
        for column in range(mean.shape[1]):
            slope = 1 + (mean[above, column] - mean[below, column]) * inverse
            out[i, column] = squares[i, column] * slope * slope


@kernel(VECTOR, MATRIX, MATRIX, VECTOR, INDICES, CUBE, CUBE)
def _solve(
    nodes: Floats, drift: Floats, squares: Floats, lengths: Floats, fewest: Integers, means: Floats, variances: Floats
) -> None:
    """Add the moments of each length of step to zeros, by node and column."""
    down, up = _generator(nodes, drift, squares)
    factors, source = np.empty((3, *drift.shape)), np.empty(drift.shape)
    for kind in range(len(lengths)):
        for order in range(len(_RICHARDSON)):
            count = fewest[kind] << order
            step = lengths[kind] / count
            _factorise(down, up, step, factors)
            mean, variance = np.zeros(drift.shape), np.zeros(drift.shape)
            for _ in range(count):
                _implicit_step(factors, step, drift, mean)
                _variance_source(nodes, squares, mean, source)
                _implicit_step(factors, step, source, variance)
            for i in range(len(nodes)):
                for column in range(drift.shape[1]):
                    means[kind, i, column] += _RICHARDSON[order] * mean[i, column]
                    variances[kind, i, column] += _RICHARDSON[order] * variance[i, column]
