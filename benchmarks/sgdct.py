"""One SGDCT step, noise included, against a plain Numba loop that draws from NumPy's generator."""

import math
from functools import partial

import numba
import numpy as np
from numpy.typing import NDArray
from timing import compare

from esseen.kernels import SGDCT, Model

PATHS, STEPS = 4096, 4000
DT, TRUTH, START, C_ALPHA, C_0 = 0.1, 1.0, 2.5, 4.0, 10.0


@numba.njit
def plain_ou(rng: np.random.Generator, truth: float) -> NDArray[np.float64]:
    out = np.empty(PATHS)
    for path in range(PATHS):
        x, theta = 0.0, START
        for step in range(STEPS):
            dx = -truth * x * DT + math.sqrt(DT) * rng.standard_normal()
            theta -= C_ALPHA / (C_0 + step * DT) * x * (dx + theta * x * DT)
            x += dx
        out[path] = theta
    return out


@numba.njit
def plain_tanh(rng: np.random.Generator, truth: float) -> NDArray[np.float64]:
    out = np.empty(PATHS)
    for path in range(PATHS):
        x, theta = 0.0, START
        for step in range(STEPS):
            dx = -math.tanh(truth * x) * DT + math.sqrt(DT) * rng.standard_normal()
            pull = math.tanh(theta * x)
            theta -= C_ALPHA / (C_0 + step * DT) * x * (1 - pull * pull) * (dx + pull * DT)
            x += dx
        out[path] = theta
    return out


def main() -> None:
    rng = np.random.default_rng(0)
    for drift, plain in [("-theta*x", plain_ou), ("-tanh(theta*x)", plain_tanh)]:
        estimator = SGDCT(Model(drift), theta=TRUTH, theta0=START, c_alpha=C_ALPHA, c_0=C_0, dt=DT)
        ours = partial(estimator, rng, PATHS, [STEPS * DT])
        compare(f"SGDCT step, {drift}", ours, partial(plain, rng, TRUTH), "plain Numba loop", PATHS * STEPS)
