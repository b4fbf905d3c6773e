"""Samplers for any model, by the scheme of Euler and Maruyama or by another."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels.arguments import Start, floats, path_count, positive, starting_points, steps_at, vector
from esseen.kernels.errors import InputError
from esseen.kernels.forecast import run_watched
from esseen.kernels.lanes import LANES, Floats, Integers, Words
from esseen.kernels.model import Model, require_model
from esseen.kernels.noise import GAUSSIAN, law_code
from esseen.kernels.packs import WIDTH
from esseen.kernels.philox import draw_key
from esseen.kernels.schemes import EULER, MILSTEIN, Scheme
from esseen.kernels.stepping import Job, Riders, advance, change_under, follow, step_code

_MOST_STEPS = 10**13
# Operations times steps of a block. Even if all are scalar functions, so many take a few seconds.
_BRIEF = 10**7


class SamplerSettings(TypedDict, total=False):
    dt: float | None
    theta: ArrayLike | Mapping[str, float] | None
    x0: Start
    noise: str


class Sampler:
    """Paths of a diffusion under any scheme. `Euler` and `Milstein` are samplers that bring their own.

    Calling it as `sampler(rng, count, times)` gives the state of `count` independent paths at those times, with shape
    (count, len(times)), and a last axis of length d if d > 1. Nothing else is stored: for whole paths, ask for every
    multiple of dt. A path that explodes comes back as inf or NaN.

    Args:
        model: The diffusion.
        scheme: The rule for one step.
        dt: The step, which must divide every time asked for. `Study.coupled` chooses its own steps, and needs none.
        theta: The model's parameters, if it has any.
        x0: The start: a point, or `x0(rng, count)` to draw one for each path.
        noise: The law of dW / sqrt(dt): "gaussian", "rademacher" or "student".
    """

    def __init__(
        self,
        model: Model,
        scheme: Scheme,
        *,
        dt: float | None = None,
        theta: ArrayLike | Mapping[str, float] | None = None,
        x0: Start = 0.0,
        noise: str = "gaussian",
    ) -> None:
        self.model = require_model(model)
        self._dt = None if dt is None else positive("dt", dt)
        self.theta = model.parameter_values("theta", theta)
        self.x0 = x0 if callable(x0) else vector("x0", x0, model.state)
        if not callable(self.x0) and (self.x0 < model.floor).any():
            raise InputError(
                f"x0 is {describe_start(self.x0)}, but {', '.join(model.positive)} cannot be negative in this model. "
                "Start at 0 or above, or name fewer coordinates in positive=."
            )
        # A study may then call it from several threads. A user's own function is not known to allow that.
        self.esseen_thread_safe = not callable(x0)
        self.noise, self._law = noise, law_code(noise)
        if not isinstance(scheme, Scheme):
            raise InputError(f"scheme must be Scheme(name, change), not {scheme!r}.")
        if scheme.gaussian_only and self._law != GAUSSIAN:
            raise InputError(f"The scheme {scheme.name} is for Brownian increments. Leave out noise=, or use Euler.")
        self.scheme, self._change = scheme, change_under(model, scheme)

    @property
    def dt(self) -> float:
        """The length of a step."""
        if self._dt is None:
            raise InputError("Give the sampler a step, such as dt=0.01. Only Study.coupled needs none.")
        return self._dt

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        stops = steps_at(times, self.dt)
        key, x0 = self._simulation.draw_key_and_starts(rng, count, stops)
        return self._as_returned(self._simulation.run(key, x0, np.empty((count, 0)), stops).paths)

    def draw_starts(self, rng: np.random.Generator, count: int) -> Floats:
        """The start of each path, with shape (count, d)."""
        return starting_points("x0", self.x0, self.model.state, rng, count)

    def driven_by(self, dW: ArrayLike, dt: float, starts: ArrayLike) -> Floats:
        """The ends of paths from starts of shape (count, d), under given increments of shape (count, steps, q)."""
        model, code = self.model, self._simulation.code
        increments, ends = np.ascontiguousarray(floats(dW)), np.array(floats(starts), order="C")
        if increments.shape[2:] != (model.noise_dimension,) or ends.shape != (len(increments), model.dimension):
            raise InputError(
                f"dW must have shape (count, steps, {model.noise_dimension}) and starts (count, {model.dimension}), "
                f"not {increments.shape} and {ends.shape}."
            )
        constants = self._simulation.constants(positive("dt", dt))
        follow(code.function, code.rows, constants, increments, ends.reshape(len(ends), 1, model.dimension))
        return self._as_returned(ends)

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        parameters = {name: f"{value:g}" for name, value in zip(self.model.parameters, self.theta, strict=True)}
        step = "" if self._dt is None else f"dt = {self._dt:g}, "
        scheme = f"{self.scheme.name}, {step}{self.noise.title()} noise"
        return self.model.describe() | parameters | {"scheme": scheme, "x0": describe_start(self.x0)}

    @functools.cached_property
    def _simulation(self) -> "Simulation":
        return Simulation(self, Riders(self.model))

    def _as_returned(self, states: Floats) -> Floats:
        clipped = self.model.clip(states)
        return clipped[..., 0] if self.model.dimension == 1 else clipped


class Euler(Sampler):
    """The Euler-Maruyama sampler: X' = X + drift dt + diffusion dW, with coefficients taken at the start of the step.

    Its strong order is 1/2, or 1 if the diffusion does not depend on X, and its weak order is 1. It is called as a
    `Sampler` is, and takes the same `dt`, `theta`, `x0` and `noise`.
    """

    def __init__(self, model: Model, **settings: Unpack[SamplerSettings]) -> None:
        super().__init__(model, EULER, **settings)


class Milstein(Sampler):
    """Milstein's sampler, of strong order 1: in one dimension, Euler's step plus sigma sigma' (dW^2 - dt) / 2.

    The noises must commute, as one noise does, and a diagonal diffusion whose entries each depend on their own
    coordinate alone. Other models, a diffusion that jumps and noise that is not Gaussian are refused. It is called as a
    `Sampler` is, and takes the same `dt`, `theta` and `x0`.
    """

    def __init__(self, model: Model, **settings: Unpack[SamplerSettings]) -> None:
        super().__init__(model, MILSTEIN, **settings)


def describe_start(start: Start) -> str:
    return "drawn at random" if callable(start) else ", ".join(f"{value:g}" for value in np.ravel(start))


class Stops(NamedTuple):
    """At each stop: paths and riders of shape (count, stops, their width), and the time since the burn-in."""

    paths: Floats
    riders: Floats
    elapsed: Floats


class Simulation:
    """The paths of a sampler, with riders."""

    def __init__(self, data: Sampler, riders: Riders) -> None:
        self.data, self.riders = data, riders
        self.code = step_code(data.model, data._change, riders)

    def draw_key_and_starts(self, rng: np.random.Generator, count: int, stops: Integers) -> tuple[Words, Floats]:
        """Before any other use of the generator, so that the paths are the same with any riders.

        A run past the limits is refused here, before anything is allocated for it.
        """
        data, steps = self.data, int(stops[-1])
        count = path_count(count, len(stops) * (data.model.dimension + len(self.riders.changes)))
        if max(count, WIDTH) * steps > _MOST_STEPS:
            raise InputError(
                f"{count:,} paths of {steps:,} steps are past the limit of {_MOST_STEPS:.0e} steps in one call, where "
                f"fewer than {WIDTH} paths count as {WIDTH}. Use longer steps, a shorter time or fewer paths."
            )
        return draw_key(rng), data.draw_starts(rng, count)

    def constants(self, dt: float) -> Floats:
        return np.array([dt, *self.data.theta, *self.data.model.constant_values, *self.riders.constants.values()])

    def job(self, key: Words, x0: Floats, starts: Floats, stops: Integers) -> Job:
        data = self.data
        return self.code.rows, data.model.noise_dimension, self.constants(data.dt), data._law, key, x0, starts, stops

    def run(
        self, key: Words, x0: Floats, starts: Floats, stops: Integers, decay: float = 0.0, burn_in: int = 0
    ) -> Stops:
        paths, riders = (np.empty((len(x0), len(stops), each.shape[1])) for each in (x0, starts))
        outcome = Stops(paths, riders, np.empty(len(stops)))
        job, steps = self.job(key, x0, starts, stops), -(-len(x0) // LANES) * int(stops[-1])
        run_watched(
            f"simulating {len(x0):,} paths of {stops[-1]:,} steps",
            max(steps, 1),
            functools.partial(advance, self.code.function, job, decay, burn_in, *outcome),
            brief=steps * self.code.operations < _BRIEF,
        )
        return outcome
