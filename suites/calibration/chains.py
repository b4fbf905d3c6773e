"""Chains whose invariant law is known, each begun at an exact draw. All have the shape (chain, draw)."""

import math

import numpy as np
from scipy import signal, special

from esseen.suites.calibration.oracles import Floats

MODE = 4.0


def autoregression(rng: np.random.Generator, chains: int, length: int, root: float) -> Floats:
    """Standard normal, with the autocorrelation time (1 + root) / (1 - root)."""
    noise = rng.standard_normal((chains, length))
    noise[:, 1:] *= math.sqrt(1 - root**2)
    return np.asarray(signal.lfilter([1], [1, -root], noise))


def two_modes(rng: np.random.Generator, chains: int, length: int, switch: float) -> Floats:
    """Half its mass is normal about each of -MODE and MODE. It changes its mode with the probability `switch`."""
    sides = (rng.integers(2, size=(chains, 1)) + (rng.random((chains, length)) < switch).cumsum(axis=1)) % 2
    return np.asarray(autoregression(rng, chains, length, 0.5) + MODE * (2 * sides - 1))


def cdf_of_two_modes(x: Floats) -> Floats:
    return np.asarray((special.ndtr(x - MODE) + special.ndtr(x + MODE)) / 2)


def log_density_of_two_modes(x: Floats) -> Floats:
    return np.asarray(np.logaddexp(-((x - MODE) ** 2) / 2, -((x + MODE) ** 2) / 2))


def sticky(rng: np.random.Generator, chains: int, length: int, scale: float) -> Floats:
    """Metropolis for a standard normal, with independent proposals that are too narrow. It sticks in the tails."""
    draws = scale * rng.standard_normal((chains, length))
    draws[:, 0] /= scale
    log_weights = draws**2 * (1 / scale**2 - 1) / 2
    # A proposal is accepted if the log weight of the present state is below this.
    bars = log_weights + rng.standard_exponential((chains, length))
    for chain, of_chain, bars_of_chain in zip(draws, log_weights.tolist(), bars.tolist(), strict=True):
        places = [0]
        for step in range(1, length):
            places.append(step if of_chain[places[-1]] < bars_of_chain[step] else places[-1])
        chain[:] = chain[places]
    return draws
