"""Fits any diffusion with one coordinate, by the mean and the variance of its true steps."""

import math

import numpy as np

from esseen.kernels.errors import InputError
from esseen.kernels.estimate import Estimate
from esseen.kernels.euler import Euler
from esseen.kernels.fitting.equation import Equation
from esseen.kernels.fitting.estimates import QUASI, Estimates, Likelihood, Values, gaussian_likelihood
from esseen.kernels.fitting.maximum import moments_of
from esseen.kernels.fitting.profiles import Profiles
from esseen.kernels.fitting.shapes import normal_scores
from esseen.kernels.fitting.steps import Steps
from esseen.kernels.forecast import Forecast
from esseen.kernels.formula import symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model

# A single solve is cheap, so it takes a finer grid than nearly any fit needs.
_FINE = 2
_FEWEST_STAGES, _MOST_STAGES = 16, 256


class Diffusion:
    """Any drift and diffusion in x and t, by Gaussian quasi-likelihood."""

    method = "profile the quasi-likelihood, and in a short series invert a simulated test"
    most_replicates = 128

    def __init__(self, equation: str, model: Model) -> None:
        self.equation = equation
        self._model = model
        self._formulas = Equation(model)

    def fit(self, x: Floats, dt: float, level: float, seed: int) -> Estimates:
        out = np.full((len(x), len(self._model.parameters), 4), np.nan)
        with np.errstate(all="ignore"), Forecast(f"fitting {len(x):,} series").covering() as forecast:
            for row in forecast.over(range(len(x))):
                # A NaN that the other series do not have is a failure of this one, and no gap.
                if len(x) > 1 and (~np.isfinite(x[row]) & ~np.isnan(x).all(axis=0)).any():
                    continue
                try:
                    out[row] = Profiles(self._formulas, Steps.of(x[row], dt), level, seed).estimates()
                except InputError:
                    if len(x) == 1:
                        raise
        return {name: Estimate(*out[:, index].T) for index, name in enumerate(self._model.parameters)}

    def residuals(self, x: Floats, dt: float, at: Values) -> Floats:
        steps = Steps.of(x, dt)
        errors, variances = self._errors(steps, at)
        with np.errstate(all="ignore"):
            return normal_scores(self._formulas, steps, self._values(at), errors / np.sqrt(variances))

    def likelihood(self, x: Floats, dt: float, at: Values) -> Likelihood:
        return gaussian_likelihood(*self._errors(Steps.of(x, dt), at), QUASI)

    def simulate(self, rng: np.random.Generator, count: int, like: Floats, dt: float, at: Values) -> Floats:
        steps = Steps.of(like, dt)
        # The scheme's relative error, speed times its step, must be small beside that of the estimates.
        wanted = 10 * abs(self._formulas.speed(steps, self._values(at))) * dt * math.sqrt(len(steps))
        stages = math.ceil(min(max(wanted, _FEWEST_STAGES), _MOST_STAGES))
        model = self._model
        vanishes = model.diffusion[0].subs({symbol(name): value for name, value in {**at, "x": 0}.items()}) == 0
        if vanishes and np.nanmin(like) >= 0:
            model = Model(model.drift[0], model.diffusion[0], parameters=model.parameters, positive=True)
        paths = Euler(model, dt=dt / stages, theta=at, x0=like[0])(rng, count, dt * np.arange(len(like)))
        return model.clip(paths[..., None])[..., 0]

    def _values(self, at: Values) -> Floats:
        return np.array([at[name] for name in self._model.parameters], dtype=np.float64)

    def _errors(self, steps: Steps, at: Values) -> tuple[Floats, Floats]:
        """Each step's error of prediction, and its variance."""
        values = self._values(at)
        with np.errstate(all="ignore"):
            means, variances = moments_of(self._formulas, steps, values, _FINE)(values[None])
        return steps.after - steps.before - means[:, 0], variances[:, 0]
