"""Data for SGDCT without the faults of Euler's scheme: exact OU, and positive and exact CIR."""

import math

import numpy as np
import sympy
from numpy.typing import ArrayLike

from esseen.kernels import models
from esseen.kernels.arguments import Start, finite_array, path_count, positive, starting_points
from esseen.kernels.errors import InputError
from esseen.kernels.euler import Sampler
from esseen.kernels.forecast import Forecast
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.schemes import Scheme


def _exact_ou(model: Model, dW: Expression, dt: Expression) -> Expression:
    theta, sigma = symbol("theta"), symbol("sigma")
    spread = sigma * sympy.sqrt((1 - sympy.exp(-2 * theta * dt)) / (2 * theta * dt))
    return sympy.Matrix([(sympy.exp(-theta * dt) - 1) * symbol("x") + spread * dW[0]])


def _positive_cir(model: Model, dW: Expression, dt: Expression) -> Expression:
    v, kappa, mu, xi = map(symbol, ("v", "kappa", "mu", "xi"))
    root = sympy.sqrt(v * (1 - kappa * dt)) + xi * dW[0] / 2
    return sympy.Matrix([root**2 + (kappa * mu - xi**2 / 4) * dt - v])


class _ExactOU(Sampler):
    """A class of its own, because a study outside pytest takes its name, and so its streams, from its subject's."""


def exact_ou(theta: float, sigma: float = 1.0, *, dt: float, x0: Start = 0.0) -> Sampler:
    """A sampler of dX = -theta X dt + sigma dW that is exact at any dt. It is called as `Euler` is."""
    model = models.ornstein_uhlenbeck(sigma)
    return _ExactOU(model, Scheme("exact", _exact_ou), theta=positive("theta", theta), dt=dt, x0=x0)


class PositiveCIR(Sampler):
    """A sampler of dv = kappa (mu - v) dt + xi sqrt(v) dW that is never negative. It is called as `Euler` is.

    Its step is v' = (sqrt(v (1 - kappa dt)) + xi dW / 2)^2 + (kappa mu - xi^2 / 4) dt, which needs 4 kappa mu >= xi^2
    and kappa dt < 1. That has the conditional mean of Euler's step, so SGDCT's Euler update is consistent on it.
    """

    def __init__(self, kappa: float, mu: float, xi: float, *, dt: float, x0: Start | None = None) -> None:
        scheme = Scheme("positive", _positive_cir)
        super().__init__(models.cir(kappa, mu, xi), scheme, dt=dt, x0=mu if x0 is None else x0)
        if 4 * kappa * mu < xi**2 or kappa * self.dt >= 1:
            raise InputError("The positive scheme needs 4 kappa mu >= xi^2 and kappa dt < 1. Use ExactCIR.")


class ExactCIR:
    """An exact sampler of dv = kappa (mu - v) dt + xi sqrt(v) dW, from its noncentral chi-square law.

    Call it as `sampler(rng, count, times)`, with any increasing times. By default it starts at mu.
    Feed its paths to `OnlineSGDCT`.
    """

    def __init__(self, kappa: float, mu: float, xi: float, *, x0: Start | None = None) -> None:
        self.kappa, self.mu, self.xi = positive("kappa", kappa), positive("mu", mu), positive("xi", xi)
        self.x0 = mu if x0 is None else x0

    def __call__(self, rng: np.random.Generator, count: int, times: ArrayLike) -> Floats:
        gaps = np.diff(np.atleast_1d(finite_array("times", times)), prepend=0)
        v = starting_points("x0", self.x0, ["v"], rng, path_count(count, len(gaps)))[:, 0]
        if (gaps < 0).any() or (v < 0).any():
            raise InputError("times must increase from 0 or later, and x0 must not be negative.")
        out = np.empty((count, len(gaps)))
        for column in Forecast(f"simulating {count:,} paths of CIR").over(range(len(gaps))):
            gap = gaps[column]
            if unit := -(self.xi**2) * math.expm1(-self.kappa * gap) / (4 * self.kappa):
                v = unit * rng.noncentral_chisquare(
                    4 * self.kappa * self.mu / self.xi**2, math.exp(-self.kappa * gap) * v / unit
                )
            out[:, column] = v
        return out
