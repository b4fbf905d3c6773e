"""The kernels under test, set up as the oracles describe them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.kernels import SGDCT, Model, models
from esseen.suites.sgdct.oracles import Location, OrnsteinUhlenbeck


def on_ou(setting: OrnsteinUhlenbeck) -> SGDCT:
    def stationary(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        return rng.normal(scale=math.sqrt(setting.curvature), size=count)

    return _estimator(models.ornstein_uhlenbeck(), setting, x0=stationary)


def on_location(setting: Location) -> SGDCT:
    return _estimator(models.location(setting.sigma), setting, x0=0.0)


def _estimator(model: Model, setting: OrnsteinUhlenbeck | Location, x0: Any) -> SGDCT:
    return SGDCT(
        model,
        theta=setting.theta,
        theta0=setting.theta0,
        c_alpha=setting.c_alpha,
        c_0=setting.c_0,
        dt=setting.dt,
        x0=x0,
    )


@dataclass(frozen=True)
class AverageOfRuns:
    """The mean of n independent estimates at time t, with n as the size. A smaller n reuses the first runs."""

    estimator: SGDCT
    t: float

    def __call__(self, rng: np.random.Generator, count: int, sizes: NDArray[np.int64]) -> NDArray[np.float64]:
        runs = self.estimator(rng, count * int(sizes.max()), [self.t]).reshape(count, -1)
        return np.stack([runs[:, :n].mean(axis=1) for n in sizes], axis=1)

    def describe(self) -> dict[str, str]:
        return self.estimator.describe() | {"t": f"{self.t:g}"}
