"""The test models."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

from esseen.kernels import Model, fractional
from esseen.suites.profiles import sampled


@dataclass(frozen=True)
class Problem:
    model: Model
    theta: Any
    bounds: tuple[float, float] | None = None

    def paths(self, rng: np.random.Generator, count: int, hurst: float, horizon: float, dt: float) -> Any:
        return fractional.euler(rng, count, round(horizon / dt), hurst, model=self.model, theta=self.theta, dt=dt)

    def likelihood(self, hurst: float, dt: float) -> fractional.Likelihood:
        return fractional.Likelihood(self.model, hurst, dt, bounds=self.bounds)

    def settings(self, hurst: float, **more: object) -> dict[str, object]:
        return {"drift": self.model.drift[0], "true theta": self.theta, "H": hurst, **more}


PROBLEMS = {
    "fOU": Problem(Model("theta*x"), -0.5),
    "EXP": Problem(Model("-exp(theta)*x"), 0.0),
    "TANH": Problem(Model("-tanh(theta*x)"), 1.0, (0.25, 4.0)),
}
LEVEL = Problem(Model("theta1*(theta2 - x)"), [1.0, 2.0])
BOTH_SIDES = (0.3, 0.7)
SMALL_BLOCK = 128
"""A verdict waits for eight blocks. Eight of these are one first look, at which a plain fault is refuted."""


def cases(*quick: tuple[str, float], models: tuple[str, ...] = tuple(PROBLEMS)) -> pytest.MarkDecorator:
    """Every model on both sides of H = 1/2, of which the quick profile takes those named."""
    return pytest.mark.parametrize(("name", "hurst"), sampled(itertools.product(models, BOTH_SIDES), *quick))
