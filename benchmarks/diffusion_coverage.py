"""Measures how often the 95% intervals of `esseen fit` cover for formulas, on series that are simulated without esseen.

Run it as `python benchmarks/diffusion_coverage.py [SERIES [SEED [NAME...]]]`. A refused series counts neither way.
"""

import math
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from esseen.kernels.fitting import formula_fitter
from esseen.kernels.lanes import Floats

Function = Callable[[Floats, float], Floats | float]


class Case(NamedTuple):
    """Two formulas with the true values of their parameters, and the same two as functions of x and t."""

    formulas: tuple[str, str]
    truth: dict[str, float]
    drift: Function
    diffusion: Function
    start: float
    dt: float
    values: int
    finest: float = 0.004
    missing: float = 0.0


def _well(dt: float, values: int) -> Case:
    truth = {"a": 1, "b": 1, "sigma": 0.7}
    return Case(("a*x - b*x^3", "sigma"), truth, lambda x, t: x - x * x * x, lambda x, t: 0.7, 1, dt, values)


def _rates(dt: float, values: int) -> Case:
    truth = {"a": 0.01, "b": 0.2, "sigma": 0.3, "gamma": 1}
    formulas = "a - b*x", "sigma*x^gamma"
    return Case(formulas, truth, lambda x, t: 0.01 - 0.2 * x, lambda x, t: 0.3 * x, 0.05, dt, values)


CASES = {
    "double well, dt 0.1": _well(0.1, 5000),
    "double well, dt 0.5": _well(0.5, 2000),
    "OU about 0": Case(("-k*x", "sigma"), {"k": 1, "sigma": 1}, lambda x, t: -x, lambda x, t: 1.0, 0, 0.25, 3000),
    "CKLS": Case(
        ("a - b*x", "sigma*x^gamma"),
        {"a": 1, "b": 1, "sigma": 0.4, "gamma": 0.8},
        lambda x, t: 1 - x,
        lambda x, t: 0.4 * x**0.8,
        1,
        0.25,
        4000,
    ),
    "double well, a fifth missing": _well(0.2, 2000)._replace(missing=0.2),
    "double well, 200 values": _well(0.1, 200),
    "CKLS rates, 10 years monthly": _rates(1 / 12, 121),
    "CKLS rates, 10 years daily": _rates(1 / 252, 2521),
    "CEV, 2 years daily": Case(
        ("mu*x", "sigma*x^gamma"),
        {"mu": 0.05, "sigma": 2, "gamma": 0.5},
        lambda x, t: 0.05 * x,
        lambda x, t: 2 * np.sqrt(x),
        100,
        1 / 252,
        505,
    ),
    "seasonal OU, monthly": Case(
        ("k*(m + c*sin(2*pi*t) - x)", "sigma"),
        {"k": 6, "m": 10, "c": 3, "sigma": 2},
        lambda x, t: 6 * (10 + 3 * math.sin(2 * math.pi * t) - x),
        lambda x, t: 2.0,
        10,
        1 / 12,
        600,
        finest=0.001,
    ),
}


def simulate(case: Case, count: int, rng: np.random.Generator) -> Floats:
    """By Platen's explicit scheme of weak order 2 (Kloeden and Platen 1992, section 15.1), on a finer grid."""
    stages = math.ceil(case.dt / case.finest)
    step = case.dt / stages
    root = math.sqrt(step)
    series = np.full((case.values, count), float(case.start))
    for index in range(1, case.values):
        x = series[index - 1]
        for stage, noise in enumerate(root * rng.standard_normal((stages, count))):
            now = (index - 1) * case.dt + stage * step
            drift, diffusion = case.drift(x, now), case.diffusion(x, now)
            ahead = x + drift * step
            change = (case.drift(ahead + diffusion * noise, now + step) + drift) * step / 2
            if np.ndim(diffusion):
                up, down = (case.diffusion(ahead + side * diffusion * root, now + step) for side in (1, -1))
                change += (up + down + 2 * diffusion) * noise / 4 + (up - down) * (noise**2 - step) / (4 * root)
            else:
                change += diffusion * noise
            x = x + change
        series[index] = x
    series[1:-1][rng.random(case.values - 2) < case.missing] = np.nan
    return np.ascontiguousarray(series.T)


def measure(case: Case, count: int, seed: int) -> dict[str, float]:
    """Each parameter's coverage among the series that were fitted, and the share that were refused."""
    found = formula_fitter(*case.formulas).fit(
        simulate(case, count, np.random.default_rng([seed, 1])), case.dt, 0.95, seed
    )
    fitted = ~np.isnan(next(iter(found.values())).lower)
    shares = {name: float(found[name].covers(truth)[fitted].mean()) for name, truth in case.truth.items()}
    return shares | {"refused": float(1 - fitted.mean())}


def main(count: int = 1000, seed: int = 0, *names: str) -> None:
    for name in names or CASES:
        started = time.process_time()
        shares = "  ".join(f"{key} {share:.1%}" for key, share in measure(CASES[name], count, seed).items())
        print(f"{name:32}{shares}  ({time.process_time() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]), *sys.argv[3:])
