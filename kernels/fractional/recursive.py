"""Recursive estimators: the evolution equation of the MLE (Bishwal, (2.9)) and its Newton and gradient forms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from esseen.kernels.arguments import finite_array, flag, number, positive, require_choice, steps_at
from esseen.kernels.codegen import LANE_FUNCTION, LaneFunction
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.errors import InputError
from esseen.kernels.formula import symbol
from esseen.kernels.fractional.drift import ORDERS
from esseen.kernels.fractional.likelihood import Likelihood, Sums
from esseen.kernels.fractional.results import OK, Outcomes, read_series
from esseen.kernels.lanes import CUBE, LANES, MATRIX, VECTOR, Floats, Integers, new_rows

_SETTINGS = {
    "evolution": ("alpha", "milstein", "ito"),
    "switching": ("alpha", "milstein", "ito", "nu"),
    "newton": (),
    "gradient": ("nu",),
}
_METHODS = tuple(_SETTINGS)
_EVOLUTION, _SWITCHING, _NEWTON, _GRADIENT = range(4)
_OUTCOMES = np.array([OK, "no MLE to start from", "maximum lost", "left the bounds", "exploded"])
_NO_START, _LOST, _OUTSIDE, _EXPLODED = 1.0, 2.0, 3.0, 4.0
# The columns of each path's state.
_THETA, _CURVATURE, _IN_NEWTON_PHASE, _SWITCHES, _OUTCOME = range(5)

Rule = tuple[int, float, float, float, float, bool, bool, float, float]
_RULE = types.Tuple((types.int64, *[types.float64] * 4, types.boolean, types.boolean, types.float64, types.float64))


@dataclass(frozen=True)
class Trajectory:
    """At each of `times`: the estimate, and the score U and information I at it. They are NaN after a failure.

    `outcome` ("ok", or why the path failed) and `switches` (into or out of the Newton phase) cover all data so far.
    """

    times: Floats
    estimate: Floats
    score: Floats
    information: Floats
    outcome: Outcomes
    switches: Integers


class Recursive:
    """Follows the estimate as data arrive. With e = y - g, and U, R, S the derivatives of l before the new value:

    evolution   theta -= (g' e + (S g'^2 / 2R^2 - g' g'' / R) e^2 + (1 - exp(-alpha dt)) U) / R        (2.9)
    switching   that step while |U| <= t^(nu - 1/2) and R is below -t^-1/2, and else a gradient step    (2.18)
    newton      J += g'^2, theta += g' e / J, from J = 1 + I                                            (2.19)
    gradient    theta += t^-nu U dt, which is stable while dt t^-nu |R| < 2

    The Newton phase is entered only once R is below -2 t^-1/2, so that switches cannot pile up.

    Args:
        start_time: When the recursion starts. It must be later than 0, where R is 0.
        start: The first estimate. By default the MLE at that time.
        alpha: The rate at which U decays: by default 0 for "evolution", and 0.5 for "switching".
        milstein: With False, 1 stands for e^2, and the error is of order sqrt(dt), not dt.
        ito: The coefficient of S. The paper prints H (2H - 1), which can be passed to see it fail.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        method: str,
        *,
        start_time: float,
        start: ArrayLike | None = None,
        alpha: float | None = None,
        nu: float = 1.0,
        milstein: bool = True,
        ito: float = 0.5,
    ) -> None:
        require_choice("method", method, _METHODS)
        self.likelihood, drift, dt = likelihood, likelihood.drift, likelihood.dt
        self.first_step = int(steps_at([positive("start_time", start_time)], dt)[0])
        self.start = None if start is None else finite_array("start", start)
        alpha = 0.5 * (method == "switching") if alpha is None else 0 if alpha == 0 else positive("alpha", alpha)
        nu, ito, milstein = positive("nu", nu), number("ito", ito), flag("milstein", milstein)
        changed = {"alpha": alpha != 0, "nu": nu != 1, "milstein": not milstein, "ito": ito != 0.5}
        if idle := [name for name in changed if changed[name] and name not in _SETTINGS[method]]:
            raise InputError(f"The method {method!r} has no use for {' or '.join(idle)}. Leave it out.")
        numbers = (dt, -math.expm1(-alpha * dt), nu, ito)
        self._rule: Rule = (_METHODS.index(method), *numbers, milstein, not drift.factors, drift.low, drift.high)
        theta = symbol(drift.model.parameters[0])
        self._code = drift.model.lane_code([c.diff(theta, r) for r in range(ORDERS) for c in drift.factors] or [theta])
        self._seen: Floats | None = None
        self._state: tuple[Floats, Floats, Floats] | None = None

    def feed(self, x: ArrayLike) -> Trajectory:
        """Take the next values of the path, or of each row's path, and return the trajectory over them.

        The first piece starts at time 0. Any division into pieces gives the same result, up to rounding. Whitening
        needs the whole past, so each call costs as much as a batch fit on all data so far.
        """
        piece = read_series("x", x, 1)
        if self._seen is not None and len(piece) != len(self._seen):
            raise InputError(f"Earlier pieces had {len(self._seen)} paths, and this has {len(piece)}.")
        paths = piece.copy() if self._seen is None else np.hstack([self._seen, piece])
        before, n = paths.shape[1] - piece.shape[1], paths.shape[1] - 1
        starting = self._state is None
        begin = self.first_step if starting else before - 1
        out = np.empty((3, len(paths), max(n + 1 - begin, 0)))
        size = self.likelihood.drift.size
        empty = np.zeros((len(paths), 5)), np.zeros((len(paths), size)), np.zeros((len(paths), size, size))
        state, a, b = empty if self._state is None else (part.copy() for part in self._state)
        if n >= self.first_step:
            for rows, y, columns in self.likelihood.whitened(paths):
                if starting:
                    sums = Sums.of(y[:, :begin], columns[..., :begin])
                    state[rows], a[rows], b[rows] = self._first_state(sums, rows, len(paths)), sums.a, sums.b
                part = np.empty((len(y), n + 1 - begin, 3))
                data = np.ascontiguousarray(
                    np.concatenate([columns[..., begin:], y[:, None, begin:]], axis=1).transpose(0, 2, 1)
                )
                constants = self.likelihood.drift.model.constant_values
                _follow(
                    self._code.function,
                    self._code.rows,
                    constants,
                    self._rule,
                    begin,
                    data,
                    state[rows],
                    a[rows],
                    b[rows],
                    part,
                )
                out[:, rows] = part.transpose(2, 0, 1)
            self._state = state, a, b
        self._seen, shown = paths, slice(0 if starting else 1, None)
        fields: tuple[Any, ...] = (
            *out[..., shown],
            _OUTCOMES[state[:, _OUTCOME].astype(int)],
            state[:, _SWITCHES].astype(np.int64),
        )
        times = self.likelihood.dt * np.arange(begin, n + 1)[shown]
        return Trajectory(times, *(field if np.ndim(x) > 1 else field[0] for field in fields))

    def _first_state(self, sums: Sums, rows: slice, count: int) -> Floats:
        state = np.zeros((len(sums.a), 5))
        if self.start is None:
            state[:, _THETA] = self.likelihood.maximise(sums)[0]
            state[np.isnan(state[:, _THETA]), _OUTCOME] = _NO_START
        elif self.start.shape in ((), (count,)):
            state[:, _THETA] = np.broadcast_to(self.start, count)[rows]
        else:
            raise InputError(f"start must be one number, or one for each of the {count} paths.")
        slopes = self.likelihood.drift.weights(state[:, _THETA], 1)
        state[:, _CURVATURE] = 1 + sums.between(slopes, slopes)
        return state


@jitted
def _chebyshev(theta: float, low: float, high: float, c: Floats) -> None:
    """T_k and its derivatives in theta, from the derivatives of T_k = 2 u T_(k-1) - T_(k-2)."""
    slope = 2 / (high - low)
    u = (theta - low) * slope - 1
    for r in range(ORDERS):
        c[r, 0], c[r, 1] = r == 0, u if r == 0 else slope * (r == 1)
        for k in range(2, c.shape[1]):
            c[r, k] = 2 * u * c[r, k - 1] - c[r, k - 2] + (2 * r * slope * c[r - 1, k - 1] if r else 0.0)


@jitted
def _derivatives(c: Floats, a: Floats, b: Floats, work: Floats) -> tuple[float, float, float, float]:
    """U, R, S and I, from l = c.a - c.B.c / 2."""
    for k in range(a.size):
        work[0, k], work[1, k] = a[k], 0.0
    for j in range(a.size):
        for k in range(a.size):
            work[0, k] -= b[j, k] * c[0, j]
            work[1, k] += b[j, k] * c[1, j]
    score = second = third = information = 0.0
    for k in range(a.size):
        score += c[1, k] * work[0, k]
        second += c[2, k] * work[0, k]
        third += c[3, k] * work[0, k] - 3 * c[2, k] * work[1, k]
        information += c[1, k] * work[1, k]
    return score, second - information, third, information


@jitted
def _advance(
    rule: Rule, t: float, c: Floats, sample: Floats, score: float, second: float, third: float, state: Floats
) -> None:
    method, dt, decay, nu, ito, milstein = rule[:6]
    residual, slope, bend = sample[-1], 0.0, 0.0
    for k in range(c.shape[1]):
        residual -= c[0, k] * sample[k]
        slope += c[1, k] * sample[k]
        bend += c[2, k] * sample[k]
    follows = method == _EVOLUTION
    if method == _SWITCHING:
        level = (1 if state[_IN_NEWTON_PHASE] else 2) / math.sqrt(t)
        follows = abs(score) <= t ** (nu - 0.5) and second <= -level
        state[_SWITCHES] += follows != (state[_IN_NEWTON_PHASE] != 0)
        state[_IN_NEWTON_PHASE] = follows
    if follows:
        if second >= 0:
            state[_OUTCOME] = _LOST
        curve = (ito * third * slope**2 / second - slope * bend) / second * (residual**2 if milstein else 1.0)
        state[_THETA] -= (slope * residual + curve + decay * score) / second
    elif method == _NEWTON:
        state[_CURVATURE] += slope**2
        state[_THETA] += slope * residual / state[_CURVATURE]
    else:
        state[_THETA] += t**-nu * score * dt


@kernel(LANE_FUNCTION, types.int64, VECTOR, _RULE, types.int64, CUBE, MATRIX, MATRIX, CUBE, CUBE)
def _follow(
    evaluate: LaneFunction,
    rows: int,
    constants: Floats,
    rule: Rule,
    begin: int,
    data: Floats,
    state: Floats,
    a: Floats,
    b: Floats,
    out: Floats,
) -> None:
    """data[path, step] is F, then y. out[path, step] gets the estimate, U and I before each step and at the end."""
    dt, interpolated, low, high, size = rule[1], rule[6], rule[7], rule[8], a.shape[1]
    x, theta, factors = new_rows(1, len(state)), new_rows(1, len(state)), new_rows(rows, len(state))
    c, work = np.empty((ORDERS, size)), np.empty((2, size))
    # An interpolated drift needs no lanes, and one path at a time keeps its large B in the cache.
    width = 1 if interpolated else LANES
    for first in range(0, len(state), width):
        used = min(width, len(state) - first)
        for step in range(out.shape[1]):
            if not interpolated:
                for lane in range(used):
                    theta[0, lane] = state[first + lane, _THETA]
                evaluate(0.0, x, theta, constants, factors)
            for path in range(first, first + used):
                estimate = state[path, _THETA]
                if interpolated:
                    _chebyshev(estimate, low, high, c)
                else:
                    for row in range(ORDERS * size):
                        c[row // size, row % size] = factors[row, path - first]
                score, second, third, information = _derivatives(c, a[path], b[path], work)
                if not state[path, _OUTCOME] and (estimate < low or estimate > high):
                    state[path, _OUTCOME] = _OUTSIDE
                if not state[path, _OUTCOME] and not math.isfinite(estimate + score):
                    state[path, _OUTCOME] = _EXPLODED
                sound = math.nan if state[path, _OUTCOME] else 1.0
                out[path, step, 0], out[path, step, 1], out[path, step, 2] = (
                    sound * estimate,
                    sound * score,
                    sound * information,
                )
                if step < data.shape[1] and not state[path, _OUTCOME]:
                    _advance(rule, (begin + step) * dt, c, data[path, step], score, second, third, state[path])
                    for j in range(size):
                        a[path, j] += data[path, step, j] * data[path, step, size]
                        for k in range(size):
                            b[path, j, k] += data[path, step, j] * data[path, step, k]
