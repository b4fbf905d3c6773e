"""The data that checks are calibrated on, and their true properties. Nothing here calls a check."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import signal, stats

Floats = NDArray[np.float64]

_POPULATION = 2**16


@dataclass(frozen=True)
class Data:
    """A frozen scipy law, and a nearby one for claims that must be slightly wrong."""

    law: Any
    neighbour: Any
    replicates_for_squares: int = 8192
    """Enough for the mean of their squares to get an interval."""

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        return float(self.law.mean()), float(self.law.std())

    def raw(self, rng: np.random.Generator, *shape: int) -> Floats:
        return np.asarray(self.law.rvs(size=shape, random_state=rng), dtype=float)

    def standardise(self, raw: Floats) -> Floats:
        return (raw - self.moments[0]) / self.moments[1]

    def draw(self, rng: np.random.Generator, *shape: int) -> Floats:
        """With mean 0 and variance 1."""
        return self.standardise(self.raw(rng, *shape))

    @functools.cached_property
    def raw_population(self) -> Floats:
        """Evenly spaced quantiles. Their shares are probabilities to within 2e-5, far below any noise here."""
        return np.asarray(self.law.ppf((np.arange(_POPULATION) + 0.5) / _POPULATION))

    @property
    def population(self) -> Floats:
        return self.standardise(self.raw_population)


DATA = {
    "normal": Data(stats.norm(), stats.norm(0.15)),
    "skewed": Data(stats.gamma(4), stats.gamma(4, scale=1.08), 65536),
    "discrete": Data(stats.binom(12, 0.33), stats.binom(12, 0.35)),
}


def distance_to(population: Floats, cdf: Callable[[Floats], Floats]) -> float:
    """The Kolmogorov distance to a continuous law."""
    return float(stats.ks_1samp(population, cdf, method="asymp").statistic)


def verdict_probabilities(p: float, looks: list[int], bands: list[tuple[int, int, int, int]]) -> tuple[float, float]:
    """The exact probabilities of a pass and of a fail, for a check that counts events of probability p.

    At each look, a band (a, b, c, d) says that a count passes from b to c, and fails below a or above d.
    """
    undecided, drawn, passed, failed = np.ones(1), 0, 0.0, 0.0
    for replicates, (a, b, c, d) in zip(looks, bands, strict=True):
        added = stats.binom.pmf(np.arange(replicates - drawn + 1), replicates - drawn, p)
        undecided, drawn = signal.fftconvolve(undecided, added).clip(0), replicates
        passed += undecided[b : c + 1].sum()
        failed += undecided[:a].sum() + undecided[d + 1 :].sum()
        undecided[:a] = undecided[b : c + 1] = undecided[d + 1 :] = 0
    return float(passed), float(failed)
