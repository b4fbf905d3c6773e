"""Fractional Gaussian noise, against the `stochastic` package. Both use the method of Davies and Harte."""

import numpy as np
from stochastic.processes.noise import FractionalGaussianNoise
from table import compare

from esseen.kernels import fractional

PATHS, STEPS, HURST = 1024, 4096, 0.7


def main() -> None:
    rng = np.random.default_rng(0)
    peer = FractionalGaussianNoise(HURST, t=STEPS, rng=rng)
    # A path's sum has variance n^2H, so its law depends on the correlations, as that of one value would not.
    compare(
        f"fGn value, n = {STEPS}",
        lambda: fractional.fgn(rng, PATHS, STEPS, HURST).sum(axis=1),
        {"stochastic": lambda: np.array([peer.sample(STEPS).sum() for _ in range(PATHS)])},
        units=PATHS * STEPS,
        target=3,
        draws=2,
    )
