"""The steps of the recursive estimators, compiled.

With r = a - B c, and subscripts for derivatives in the parameters, l = c.a - c.B.c / 2 has

    U_i = c_i.r        I_ij = c_i.B.c_j        R_ij = c_ij.r - I_ij
    S_ijk = c_ijk.r - c_ij.B.c_k - c_ik.B.c_j - c_jk.B.c_i

Each derivative of c is a row of one matrix. `place[i, j, k]` is the row of c_ijk, where parameters count from 1 and 0
stands for no derivative. So row 0 is c, and row i is c_i.
"""

import itertools
import math

import numpy as np
from numba import types

from esseen.kernels.compiling import inlined, jitted, kernel
from esseen.kernels.formula import Expression
from esseen.kernels.fractional.drift import Drift
from esseen.kernels.lanes import (
    CUBE,
    INDICES,
    LANE_FUNCTION,
    MATRIX,
    TABLE,
    VECTOR,
    Floats,
    Integers,
    LaneFunction,
    new_rows,
)
from esseen.kernels.packs import WIDTH
from esseen.kernels.stacks import transposed

EVOLUTION, SWITCHING, NEWTON, GRADIENT = range(4)
NO_START, LOST, OUTSIDE, EXPLODED = range(1, 5)
IN_NEWTON_PHASE, SWITCHES, OUTCOME = range(3)
"""The columns of each path's flags."""

Rule = tuple[int, float, float, float, float, bool]
"""The method, dt, 1 - exp(-alpha dt), nu, the coefficient of S, and whether to take Milstein's term."""
State = tuple[Floats, Floats, Integers, Floats]
"""For each path: theta, the J of Newton's method, the flags, and the products of `Sums`."""
_Layout = tuple[Integers, Integers, Integers, int, Floats, Floats]

_RULE = types.Tuple((types.int64, *[types.float64] * 4, types.boolean))
_STATE = types.Tuple((MATRIX, CUBE, TABLE, CUBE))
_LAYOUT = types.Tuple((types.int64[:, :, ::1], TABLE, INDICES, types.int64, VECTOR, VECTOR))
_ORDERS = 4


class Stepper:
    """Takes the steps of one rule for one drift."""

    def __init__(self, drift: Drift, rule: Rule) -> None:
        count, inner = len(drift.parameters), -1 if drift.inner is None else drift.inner
        derivatives = list(itertools.combinations_with_replacement(range(count + 1), _ORDERS - 1))
        place = np.empty((count + 1,) * 3, dtype=np.int64)
        for index in np.ndindex(place.shape):
            place[index] = derivatives.index(tuple(sorted(index)))
        # Most derivatives of the factors are equal, and 0, so the lane function has a row for each distinct one.
        distinct: dict[Expression, int] = {}
        sources, lower = np.empty((len(derivatives), len(drift.factors)), dtype=np.int64), []
        for row, index in enumerate(derivatives):
            by = [drift.parameters[i - 1] for i in index if i]
            sources[row] = [distinct.setdefault(c.diff(*by) if by else c, len(distinct)) for c in drift.factors]
            # The row with one derivative fewer in the inner parameter, or -1.
            fewer = [i for at, i in enumerate(index) if i != inner + 1 or i in index[:at]]
            lower.append(place[0, *fewer] if inner >= 0 and len(fewer) == 2 else -1)
        self._layout = place, sources, np.array(lower, dtype=np.int64), inner, drift.low.copy(), drift.high.copy()
        self._code, self._constants, self._rule = (
            drift.model.lane_code(list(distinct)),
            drift.model.constant_values,
            rule,
        )

    def follow(self, first_step: int, columns: Floats, state: State, out: Floats) -> None:
        """Moves the state along F and y. out[path, step] gets theta, U and I before each step and at the end."""
        samples = np.ascontiguousarray(transposed(columns))
        code = self._code
        _follow(code.function, code.rows, self._constants, self._layout, self._rule, first_step, samples, state, out)


@inlined
def _chebyshev(theta: float, low: float, high: float, out: Floats) -> None:
    """T_k and its derivatives in theta, from the derivatives of T_k = 2 u T_(k-1) - T_(k-2)."""
    slope = 2 / (high - low)
    u = (theta - low) * slope - 1
    for k in range(out.shape[1]):
        for r in range(_ORDERS):
            if k < 2:
                out[r, k] = (u if k else 1.0) if r == 0 else slope * (r == k)
            else:
                out[r, k] = 2 * u * out[r, k - 1] - out[r, k - 2] + (2 * r * slope * out[r - 1, k - 1] if r else 0.0)


@jitted
def _leibniz(factors: Floats, lane: int, sources: Integers, lower: Integers, polynomials: Floats, c: Floats) -> None:
    """The derivatives of each factor times each Chebyshev polynomial."""
    nodes = polynomials.shape[1]
    for row in range(len(c)):
        order, other = 0, lower[row]
        while other >= 0:
            order, other = order + 1, lower[other]
        for k in range(c.shape[1]):
            c[row, k] = 0.0
        other, binomial = row, 1.0
        for r in range(order + 1):
            for term in range(sources.shape[1]):
                weight = binomial * factors[sources[other, term], lane]
                if weight:
                    for k in range(nodes):
                        c[row, np.uint64(term * nodes + k)] += weight * polynomials[r, k]
            other, binomial = lower[other], binomial * (order - r) / (r + 1)


@inlined
def _dot(c: Floats, row: int, other: Floats, other_row: int) -> float:
    total = 0.0
    for k in range(c.shape[1]):
        total += c[row, k] * other[other_row, k]
    return total


@inlined
def _apply_b(c: Floats, products: Floats, path: int, images: Floats) -> None:
    """Row 0 of `images` becomes r, and row i becomes B c_i."""
    size = c.shape[1]
    for i in range(len(images)):
        for k in range(size):
            images[i, k] = 0.0 if i else products[path, size, k]
        for j in range(size):
            weight = c[i, j] if i else -c[0, j]
            for k in range(size):
                images[i, k] += weight * products[path, j, k]


@inlined
def _factor(matrices: Floats, which: int, shift: float, root: Floats) -> bool:
    """L D L^T of a matrix less `shift` times the identity, with D on the diagonal. False unless it is positive."""
    positive = True
    for i in range(len(root)):
        for j in range(i + 1):
            total = matrices[which, i, j] - shift * (i == j)
            for k in range(j):
                total -= root[i, k] * root[j, k] * root[k, k]
            root[i, j] = total if i == j else total / root[j, j]
        positive &= not root[i, i] <= 0
    return positive


@inlined
def _solve(root: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for k in range(i):
            x[i] -= root[i, k] * x[k]
    for i in range(len(x) - 1, -1, -1):
        x[i] /= root[i, i]
        for k in range(i + 1, len(x)):
            x[i] -= root[k, i] * x[k]


@inlined
def _curve(i: int, ito: float, v: Floats, c: Floats, place: Integers, images: Floats, sample: Floats) -> float:
    """Entry i of ito S[v, v] + g'' v."""
    total = 0.0
    for j in range(1, len(place)):
        total += _dot(c, place[0, i, j], sample, 0) * v[j - 1]
        for k in range(1, len(place)):
            third = _dot(c, place[i, j, k], images, 0) - 2 * _dot(c, place[0, i, j], images, k)
            total += ito * (third - _dot(c, place[0, j, k], images, i)) * v[j - 1] * v[k - 1]
    return total


@kernel(LANE_FUNCTION, types.int64, VECTOR, _LAYOUT, _RULE, types.int64, CUBE, _STATE, CUBE)
def _follow(
    evaluate: LaneFunction,
    rows: int,
    constants: Floats,
    layout: _Layout,
    rule: Rule,
    first_step: int,
    samples: Floats,
    state: State,
    out: Floats,
) -> None:
    """samples[path, step] is F, then y. The loop takes no slice of an array, since counting references is slow."""
    (place, sources, lower, inner, low, high), (method, dt, decay, nu, ito, milstein) = layout, rule
    theta, gathered, flags, products = state
    (paths, count), size = theta.shape, samples.shape[2] - 1
    # An interpolated drift takes one path at a time, which keeps its large B in the cache.
    width = WIDTH if inner < 0 else 1
    x, lanes, factors = new_rows(1, width), new_rows(count, width), new_rows(rows, width)
    c, polynomials = np.empty((len(sources), size)), np.empty((_ORDERS, size // sources.shape[1]))
    images, sample = np.empty((count + 1, size)), np.empty((1, size + 1))
    concavity, root = np.empty((1, count, count)), np.empty((count, count))
    score, v, change = np.empty(count), np.empty(count), np.empty(count)
    for first in range(0, paths, width):
        last = min(first + width, paths)
        for step in range(out.shape[1]):
            t = (first_step + step) * dt
            gain = t**-nu if method in (SWITCHING, GRADIENT) else 0.0
            for path in range(first, last):
                for i in range(count):
                    lanes[i, path - first] = theta[path, i]
            evaluate(0.0, x, lanes, constants, factors)
            for path in range(first, last):
                if inner < 0:
                    for row in range(len(c)):
                        for k in range(size):
                            c[row, k] = factors[sources[row, k], path - first]
                else:
                    _chebyshev(theta[path, inner], low[inner], high[inner], polynomials)
                    _leibniz(factors, path - first, sources, lower, polynomials, c)
                _apply_b(c, products, path, images)

                squared_score = 0.0
                for i in range(count):
                    out[path, step, i] = theta[path, i]
                    out[path, step, count + i] = score[i] = _dot(c, i + 1, images, 0)
                    squared_score += score[i] ** 2
                    for j in range(count):
                        out[path, step, (2 + i) * count + j] = information = _dot(c, i + 1, images, j + 1)
                        concavity[0, i, j] = information - _dot(c, place[0, i + 1, j + 1], images, 0)
                    if not flags[path, OUTCOME] and (theta[path, i] < low[i] or theta[path, i] > high[i]):
                        flags[path, OUTCOME] = OUTSIDE
                    if not flags[path, OUTCOME] and not math.isfinite(theta[path, i] + score[i]):
                        flags[path, OUTCOME] = EXPLODED
                if flags[path, OUTCOME]:
                    for i in range(out.shape[2]):
                        out[path, step, i] = math.nan
                if flags[path, OUTCOME] or step == samples.shape[1]:
                    continue

                for j in range(size + 1):
                    sample[0, j] = samples[path, step, j]
                for j in range(size + 1):
                    weight = sample[0, j]
                    for k in range(size + 1):
                        products[path, j, k] += weight * sample[0, k]
                residual = sample[0, size] - _dot(c, 0, sample, 0)
                for i in range(count):
                    v[i] = _dot(c, i + 1, sample, 0)
                    change[i] = v[i] * residual

                follows = method == EVOLUTION
                if method == SWITCHING:
                    level = (2 - flags[path, IN_NEWTON_PHASE]) / math.sqrt(t)
                    follows = squared_score * gain**2 * t <= 1 and _factor(concavity, 0, level, root)
                    flags[path, SWITCHES] += follows != (flags[path, IN_NEWTON_PHASE] != 0)
                    flags[path, IN_NEWTON_PHASE] = follows
                if follows:
                    if not _factor(concavity, 0, 0.0, root):
                        flags[path, OUTCOME] = LOST
                    _solve(root, v)
                    for i in range(count):
                        curve = _curve(i + 1, ito, v, c, place, images, sample)
                        change[i] += curve * (residual**2 if milstein else 1.0) + decay * score[i]
                    _solve(root, change)
                elif method == NEWTON:
                    for i in range(count):
                        for j in range(count):
                            gathered[path, i, j] += v[i] * v[j]
                    _factor(gathered, path, 0.0, root)
                    _solve(root, change)
                else:
                    for i in range(count):
                        change[i] = gain * score[i] * dt
                for i in range(count):
                    theta[path, i] += change[i]
