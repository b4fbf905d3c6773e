"""Fractional noise against the `stochastic` package, and how the MLE's time grows with the length of the path."""

from functools import partial

import numpy as np
from stochastic.processes.noise import FractionalGaussianNoise
from timing import best_seconds, compare

from esseen.kernels import Model, fractional

PATHS, STEPS, HURST = 1024, 4096, 0.7


def main() -> None:
    rng = np.random.default_rng(0)
    peer = FractionalGaussianNoise(HURST, t=STEPS, rng=rng)
    compare(
        f"fGn value, n = {STEPS}",
        lambda: fractional.fgn(rng, PATHS, STEPS, HURST)[:, -1],
        lambda: np.array([peer.sample(STEPS)[-1] for _ in range(PATHS)]),
        "stochastic",
        PATHS * STEPS,
    )
    likelihood = fractional.Likelihood(Model("theta*x"), HURST, 0.1)
    paths = [fractional.fou(rng, 1, n, HURST, theta=-1, dt=0.1)[0] for n in (10**4, 10**5)]
    short, long = best_seconds(*(partial(likelihood.mle, path) for path in paths))
    print(f"fractional MLE: {1e3 * short:.1f} ms at n = 1e4, {1e3 * long:.1f} ms at n = 1e5, {long / short:.1f} times")
