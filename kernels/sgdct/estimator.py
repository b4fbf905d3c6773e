"""The SGDCT estimator, on data that it simulates as it goes or on data that were observed."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from esseen.kernels.arguments import (
    Start,
    finite_array,
    flag,
    number,
    positive,
    require_choice,
    starting_points,
    steps_at,
)
from esseen.kernels.errors import InputError
from esseen.kernels.euler import Euler, Sampler, Simulation, describe_start
from esseen.kernels.formula import Expression, latex, symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model, require_model
from esseen.kernels.recursion import Observer, recursion
from esseen.kernels.schemes import EULER
from esseen.kernels.sgdct import updates
from esseen.kernels.sgdct.adams import Adams, Equations
from esseen.kernels.sgdct.rates import read_rate
from esseen.kernels.sgdct.theory import Limits, limits
from esseen.kernels.sgdct.uncertainty import standard_errors
from esseen.kernels.stepping import Riders

_NOT_FINITE = (
    "Some estimates are NaN or infinite. Lower the first learning rates (raise c_0), and check that the drift's "
    "gradient and the weight are finite at every state, the first one too."
)


class _Rule:
    """estimate += alpha(t) grad f^T w (X' - X - f dt), with the drift f and the weight w taken at (t, X, estimate).

    It is stable while alpha(0) dt w (grad f)^2 < 2 on the states that are visited.
    """

    def __init__(
        self,
        model: Model,
        dt: float,
        *,
        theta0: Start | Mapping[str, float],
        c_alpha: float | None = None,
        c_0: float | None = None,
        rate: str | None = None,
        weight: str | None = None,
        volatility: updates.Volatility | None = None,
    ) -> None:
        self.model, self.psi, self.volatility = model, updates.directions(require_model(model), weight), volatility
        self.theta0 = theta0 if callable(theta0) else model.parameter_values("theta0", theta0)
        if (rate is None) == (c_alpha is None and c_0 is None):
            raise InputError("Give the learning rate either as c_alpha= and c_0=, or as a formula in rate=.")
        # Numbers enter as constants, so that changing one compiles nothing anew.
        self._values: dict[Expression, float] = {}
        self.dt, t = positive("dt", dt), symbol("t")
        scale, offset, q, q_scale, q_offset = sympy.symbols("<c_alpha> <c_0> <q> <c_q> <c_q0>", positive=True)
        if rate is None:
            self._values |= {scale: positive("c_alpha", c_alpha), offset: positive("c_0", c_0)}
        self._alpha = scale / (offset + t) if rate is None else read_rate(rate)
        self.c_alpha = c_alpha
        self.rate_latex = latex(self._alpha) if rate else f"{c_alpha:g} / ({c_0:g} + t)"
        self._estimates = [symbol(name) for name in model.parameters]
        self._level: updates.NoiseLevel | None = None
        if volatility:
            if not isinstance(volatility, updates.Volatility):
                raise InputError(f"volatility must be Volatility(start), such as Volatility(1.0), not {volatility!r}.")
            if model.dimension != 1:
                raise InputError("The volatility estimator is for one dimension.")
            number("The volatility's start", volatility.start)
            self._values |= {q_scale: positive("c_q", volatility.c_q), q_offset: positive("c_0", volatility.c_0)}
            self._estimates.append(q)
            self._level = updates.NoiseLevel(q, model.parse(volatility.shape), q_scale / (q_offset + t))

    def recursion(self, update: str) -> Riders:
        """The Euler or the Ito update, which read one step at a time."""
        change = updates.euler_change if update == "euler" else updates.ito_change
        changes = list(change(self.model, self.psi, self._alpha))
        if self._level:
            changes.append(updates.volatility_change(self.model, self._level))
        return recursion(self.model, self._estimates, changes, self._values)

    def equations(self) -> Equations:
        """What the Adams update solves."""
        return Equations(self.model, self._estimates, self._alpha, self.psi, self._level, self._values)

    def starts(self, rng: Any, count: int) -> Floats:
        starts = starting_points("theta0", self.theta0, self.model.parameters, rng, count)
        return np.column_stack([starts, np.full(count, self.volatility.start)]) if self.volatility else starts


def _as_returned(estimates: Floats) -> Floats:
    if not np.isfinite(estimates).all():
        warnings.warn(_NOT_FINITE, RuntimeWarning, stacklevel=3)
    return estimates[..., 0] if estimates.shape[-1] == 1 else estimates


class SGDCT:
    """Fits a drift to simulated data by stochastic gradient descent in continuous time (Bishwal, (3.2)).

    Calling it as `estimator(rng, count, times)` gives the estimates of `count` independent runs at those times, with
    shape (count, len(times)), and a last axis if there are several. The data are those that the sampler draws from a
    generator in the same state. No path is stored.

    Args:
        model: The diffusion that is fitted.
        theta, dt, x0, noise: The data are `Euler` paths of that same model, with these settings.
        data: Or else their sampler, such as `Euler` on another model, `Milstein`, `exact_ou` or `PositiveCIR`.
        theta0: The first estimate: a point, or `theta0(rng, count)` to draw one for each run.
        c_alpha, c_0: The learning rate is c_alpha / (c_0 + t).
        rate: Or else a formula in t.
        weight: A formula for w. By default it is the inverse of sigma sigma^T.
        update: "euler", or "ito" for the higher order, which suits data from continuous time and not Euler data.
        volatility: Learn the noise level too, as a last estimate.
    """

    def __init__(
        self,
        model: Model,
        *,
        theta: ArrayLike | Mapping[str, float] | None = None,
        dt: float | None = None,
        x0: Start | None = None,
        noise: str | None = None,
        data: Sampler | None = None,
        update: str = "euler",
        **rule: Any,
    ) -> None:
        updates.directions(require_model(model), "1")
        if data is None:
            x0, noise = 0.0 if x0 is None else x0, "gaussian" if noise is None else noise
            data = Euler(model, dt=positive("dt", dt), theta=theta, x0=x0, noise=noise)
        elif not isinstance(data, Sampler) or any(value is not None for value in (theta, dt, x0, noise)):
            raise InputError(
                "data= takes Euler, Milstein, exact_ou or PositiveCIR, which itself holds theta, dt, x0 and noise."
            )
        if data.model.dimension != model.dimension:
            raise InputError(f"The data have {data.model.dimension} dimensions, and the model has {model.dimension}.")
        require_choice("update", update, ("euler", "ito"))
        self.data, self._rule = data, _Rule(model, data.dt, **rule)
        self._update = update
        self._simulation = Simulation(data, self._rule.recursion(update))
        self.esseen_thread_safe = data.esseen_thread_safe and not callable(self._rule.theta0)

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        stops = steps_at(times, self.data.dt)
        key, x0 = self._simulation.draw_key_and_starts(rng, count, stops)
        starts = self._rule.starts(rng, count)
        return _as_returned(self._simulation.run(key, x0, starts, stops).riders)

    def theory(self, *, continuous: bool = False) -> Limits:
        """The limits, by quadrature, in one dimension. They are those of the simulated chain if that is Euler's with
        Gaussian noise on the whole line, and otherwise, or if `continuous`, those of the diffusion.
        """
        rule, data = self._rule, self.data
        chain = data.scheme == EULER and data.noise == "gaussian" and not data.model.positive
        guess = rule.starts(np.random.default_rng(0), 1)[0, : len(rule.model.parameters)]
        return limits(
            rule.model,
            rule.psi,
            data,
            data.theta if data.model is rule.model else guess,
            rule.c_alpha,
            not flag("continuous", continuous) and chain and self._update == "euler",
        )

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        rule = self._rule
        fitted = {} if rule.model is self.data.model else {"fitted": rule.model.describe()["model"]}
        own = {"learning rate": rf"\(\alpha_t = {rule.rate_latex}\)", "first estimate": describe_start(rule.theta0)}
        return self.data.describe() | fitted | own | ({"update": "Ito"} if self._update == "ito" else {})


class OnlineSGDCT:
    """Fits a drift to values observed every `dt`, fed in pieces of any length, in memory that does not grow.

    It takes `theta0` (a fixed point), the learning rate, `weight` and `volatility` as `SGDCT` does.

    Args:
        update: "adams" suits observations of a diffusion, in any dimension, and gives a standard error. "euler" and
            "ito" are the updates of `SGDCT`.
    """

    def __init__(self, model: Model, *, dt: float, update: str = "adams", **rule: Any) -> None:
        require_choice("update", update, ("adams", "euler", "ito"))
        self._rule = _Rule(model, dt, **rule)
        if callable(self._rule.theta0):
            raise InputError("theta0 must be a fixed point here, since there is no generator to draw it from.")
        self._learner: Adams | Observer
        if update == "adams":
            self._learner = Adams(self._rule.equations(), self._rule.dt)
        else:
            self._learner = Observer(self._rule.recursion(update), self._rule.dt)
        self._seen = 0
        self._recent = np.empty((0, 0, model.dimension))
        self._estimates = np.empty((0, 0))
        self._several = False

    def feed(self, x: ArrayLike) -> Floats:
        """Take the next values, and return the estimate at each.

        x has shape (n,), or (n, d) in d dimensions, with a first axis more for several paths at once. Pieces give
        exactly the result of one piece.
        """
        values, d = finite_array("x", x), self._rule.model.dimension
        values = values[..., None] if d == 1 else values
        if values.ndim not in (2, 3) or values.shape[-1] != d or not values.size:
            raise InputError(f"x must have shape {'(n,)' if d == 1 else f'(n, {d})'}, or one axis more in front.")
        piece = values.reshape(-1, *values.shape[-2:])
        if not self._seen:
            self._recent = piece[:, :0]
            self._estimates = self._rule.starts(None, len(piece))
        if len(piece) != len(self._recent):
            raise InputError(f"Earlier pieces had {len(self._recent)} paths, and this has {len(piece)}.")
        paths = np.ascontiguousarray(np.concatenate([self._recent, piece], axis=1))
        # The first values of a series only fill the window of the first update.
        out = np.repeat(self._estimates[:, None], piece.shape[1], axis=1)
        if paths.shape[1] > self._learner.lag:
            updated = self._learner.observe(self._seen - self._recent.shape[1], paths, self._estimates)
            out[:, -updated.shape[1] :] = updated
        self._recent = paths[:, -self._learner.lag :].copy()
        self._estimates = out[:, -1].copy()
        self._seen += piece.shape[1]
        self._several = values.ndim == 3
        return _as_returned(out if self._several else out[0])

    def standard_error(self) -> Floats:
        """The standard error of the latest estimate, in the same shape, if the drift is right for some parameters.

        It includes the biases from `theta0`, from the step and from a short series. Where it would not hold it is NaN,
        and a warning gives the reason.
        """
        if not isinstance(self._learner, Adams):
            raise InputError("Only the default update gives a standard error. Leave out update=.")
        if self._seen <= self._learner.lag:
            raise InputError(f"There is no estimate before {self._learner.lag + 1} values. Call feed() with more.")
        moved = self._estimates - self._rule.starts(None, 1)
        errors = standard_errors(self._learner.errors, moved, len(self._rule.model.parameters))
        errors = errors[:, 0] if errors.shape[1] == 1 else errors
        return errors if self._several else errors[0]
