"""Recursive estimators: the evolution equation of the MLE (Bishwal, (2.9)) and its Newton and gradient forms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import finite_array, flag, number, positive, require_choice, steps_at
from esseen.kernels.errors import InputError
from esseen.kernels.estimate import OK, Outcomes
from esseen.kernels.fractional.drift import Theta
from esseen.kernels.fractional.evolution import NO_START, OUTCOME, SWITCHES, State, Stepper
from esseen.kernels.fractional.likelihood import Likelihood
from esseen.kernels.fractional.online import OnlineWhitener
from esseen.kernels.fractional.results import MOST_STEPS, read_series
from esseen.kernels.fractional.search import Sums, maximise
from esseen.kernels.lanes import Floats, Integers
from esseen.kernels.stacks import transposed

_SETTINGS = {
    "evolution": ("alpha", "milstein", "ito"),
    "switching": ("alpha", "milstein", "ito", "nu"),
    "newton": (),
    "gradient": ("nu",),
}
_METHODS = tuple(_SETTINGS)
_OUTCOMES = np.array([OK, "no MLE to start from", "maximum lost", "left the bounds", "exploded"])


@dataclass(frozen=True)
class Trajectory:
    """The course of a recursive estimate over one piece of data. With several paths, their axis comes first.

    Attributes:
        times: Those of the piece, from `start_time` on.
        estimate: At each time, and NaN after a failure. Several parameters take one more axis, the last.
        score: U at the estimate, with the same shape.
        information: I at the estimate. For several parameters it is a matrix at each time.
        outcome: "ok", or why the path failed, over all data so far.
        switches: How often it entered or left the Newton phase, over all data so far.
    """

    times: Floats
    estimate: Floats
    score: Floats
    information: Floats
    outcome: Outcomes
    switches: Integers


class Recursive:
    """Follows the estimate as data arrive, in one step for each value.

    With e = y - g, U, R and S the first three derivatives of l before the new value, and v = R^-1 g':

        evolution   theta -= R^-1 (g' e + (S[v, v] / 2 - g'' v) e^2 + (1 - exp(-alpha dt)) U)
        switching   that step while |U| <= t^(nu - 1/2) and R is below -t^-1/2, and else a gradient step
        newton      J += g' g'^T, theta += J^-1 g' e, from J = 1 + I
        gradient    theta += t^-nu U dt, which is stable while dt t^-nu |R| < 2

    The first three are Bishwal's (2.9), (2.18) and (2.19), corrected. The Newton phase is entered only once R is below
    -2 t^-1/2, so that switches cannot pile up. With several parameters, these limits hold for each eigenvalue of R.

    Args:
        likelihood: The model, H and dt.
        method: One of the four above.
        start_time: When the recursion starts. It must be later than 0, where R is 0.
        start: The first estimate, or one for each path. By default the MLE at that time.
        alpha: The rate at which U decays: by default 0 for "evolution", and 0.5 for "switching".
        nu: The power of t by which gradient steps shrink.
        milstein: With False, 1 stands for e^2, and the error is of order sqrt(dt), not dt.
        ito: The coefficient of S. The paper prints H (2H - 1), which can be passed to see it fail.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        method: str,
        *,
        start_time: float,
        start: Theta | None = None,
        alpha: float | None = None,
        nu: float = 1.0,
        milstein: bool = True,
        ito: float = 0.5,
    ) -> None:
        require_choice("method", method, _METHODS)
        self.likelihood, dt = likelihood, likelihood.dt
        self.start = start if start is None or isinstance(start, Mapping) else finite_array("start", start)
        self.first_step = int(steps_at([positive("start_time", start_time)], dt)[0])
        if not self.first_step:
            raise InputError(f"start_time must be at least dt = {dt:g}, not {start_time!r}.")
        alpha = 0.5 * (method == "switching") if alpha is None else 0 if alpha == 0 else positive("alpha", alpha)
        nu, ito, milstein = positive("nu", nu), number("ito", ito), flag("milstein", milstein)
        changed = {"alpha": alpha != 0, "nu": nu != 1, "milstein": not milstein, "ito": ito != 0.5}
        if idle := [name for name in changed if changed[name] and name not in _SETTINGS[method]]:
            raise InputError(f"The method {method!r} has no use for {' or '.join(idle)}. Leave it out.")
        rule = (_METHODS.index(method), dt, -math.expm1(-alpha * dt), nu, ito, milstein)
        self._stepper = Stepper(likelihood.drift, rule)
        self._values = 0
        self._whitener: OnlineWhitener | None = None
        self._last = np.empty((0, 0))

    def feed(self, x: ArrayLike) -> Trajectory:
        """Take the next values of the path, or of each row's path, and return the trajectory over them.

        The first piece starts at time 0. Any division into pieces gives the same result, up to rounding, and n values
        take O(n log^2 n) in all. A piece that is refused changes nothing.
        """
        piece, seen = read_series("x", x, 1), self._values
        if not seen:
            self._state = self._empty_state(len(piece))
        elif len(piece) != len(self._last):
            raise InputError(f"Earlier pieces had {len(self._last)} paths, and this has {len(piece)}.")
        done, steps = max(seen - 1, 0), seen + piece.shape[1] - 1
        if steps > MOST_STEPS:
            raise InputError(f"A path may have {MOST_STEPS:,} steps, and this piece makes it {steps:,}. Start anew.")
        begin, count = max(self.first_step, done), len(self.likelihood.drift.parameters)
        out = np.empty((len(piece), max(steps + 1 - begin, 0), count * (count + 2)))
        for rows, columns in self._continued(piece) if seen else self.likelihood.whitened(piece) if steps else ():
            self._advance(rows, done, columns, out[rows])
        # A lone piece is the common case, and it needs neither a whitener of its own nor all its columns at once.
        self._last, self._values = piece[:, -1:].copy() if seen else piece.copy(), seen + piece.shape[1]

        first = max(self.first_step, seen)
        estimate, score, information = np.split(out[:, first - begin :], [count, 2 * count], axis=-1)
        each = (count,) * (count > 1)
        fields: tuple[Any, ...] = (
            estimate.reshape(estimate.shape[:2] + each),
            score.reshape(score.shape[:2] + each),
            information.reshape(information.shape[:2] + 2 * each),
            _OUTCOMES[self._state[2][:, OUTCOME]],
            self._state[2][:, SWITCHES].copy(),
        )
        times = self.likelihood.dt * np.arange(first, steps + 1)
        return Trajectory(times, *(field if np.ndim(x) > 1 else field[0] for field in fields))

    def _empty_state(self, paths: int) -> State:
        drift = self.likelihood.drift
        count, columns = len(drift.parameters), drift.size + 1
        theta = np.zeros((paths, count)) if self.start is None else drift.read("start", self.start, paths).copy()
        flags = np.zeros((paths, 3), dtype=np.int64)
        return theta, np.zeros((paths, count, count)), flags, np.zeros((paths, columns, columns))

    def _continued(self, piece: Floats) -> list[tuple[slice, Floats]]:
        """F and y over a piece after the first."""
        likelihood, hurst = self.likelihood, self.likelihood.hurst
        if self._whitener is None:
            past, self._largest = likelihood.columns(self._last)
            self._whitener = OnlineWhitener(hurst, past.reshape(len(past) * past.shape[1], past.shape[2]))
        paths = np.concatenate([self._last[:, -1:], piece], axis=1)
        columns, self._largest = likelihood.columns(paths, self._values - 1, self._largest)
        return [(slice(None), self._whitener.whiten(columns.reshape(-1, piece.shape[1])).reshape(columns.shape))]

    def _advance(self, rows: slice, done: int, columns: Floats, out: Floats) -> None:
        """Takes these paths, of which so many steps are done, over the next whitened columns."""
        theta, gathered, flags, products = cast(State, [part[rows] for part in self._state])
        waiting, drift = max(self.first_step - done, 0), self.likelihood.drift
        if waiting:
            products += columns[..., :waiting] @ transposed(columns[..., :waiting])
            if waiting > columns.shape[-1]:
                return
            sums = Sums(products, self.first_step)
            if self.start is None:
                theta[:] = maximise(drift, sums)[0]
                flags[np.isnan(theta[:, 0]), OUTCOME] = NO_START
            with np.errstate(all="ignore"):
                gathered[:] = np.eye(theta.shape[1]) + sums.information(drift.slopes(theta))
        self._stepper.follow(done + waiting, columns[..., waiting:], (theta, gathered, flags, products), out)
