"""Bounds A to C with their shift summed along the path, where neither the drift nor phi is bounded."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from esseen import Study, checks
from esseen.kernels.ergodic import ErgodicInterval, PoissonNorms, Steps, SupNorms
from esseen.suites.ergodic import oracles
from esseen.suites.ergodic.problems import LIPSCHITZ_WELL, OU, OUR_CONSTANTS, UNBOUNDED_NOISE, Excess
from esseen.suites.profiles import sampled

STATEMENT = (
    r"\(P(|\nu_n(f) - \nu(f)| \geq \mathrm{shift} + a \cdot \mathrm{spread}) \leq 2 \exp(-a^2 / 2)\), "
    "where the shift is summed along the path."
)
LINEAR = PoissonNorms([1.0, 0.0, 0.0, 0.0])
"""For the drift -x and f = x, phi is x, whatever the diffusion."""
FORMS = {"A": "largest noise", "B": "path's own noise", "C": "bias removed"}


def _holds(excess: Excess, n: int, title: str, narrower: float = 1.0, **options: Any) -> bool:
    def tail(x: float) -> float:
        return 2 * math.exp(-((narrower * x) ** 2) / 2)

    study = Study.batched(excess, [n], 0.0, block=1024)
    return bool(checks.deviation(study, tail, title=title, statement=STATEMENT, source=OUR_CONSTANTS, **options))


def test_ornstein_uhlenbeck() -> None:
    """For the mean of OU, bound A is close to the true tail, and needs all of its shift when the start is far out."""
    norms, steps, n = SupNorms(phi=LINEAR, diffusion=math.sqrt(2)), Steps(0.5, 1 / 3), 2000
    near, far = (
        Excess(ErgodicInterval(OU, "x", bound="A", norms=norms, steps=steps, paths=1, x0=x0), 0.0) for x0 in (0, 40)
    )
    title = "The error of the time average of OU stays within its tail bound"
    assert _holds(near, n, title)
    assert _holds(near, n, f"{title}, with the spread divided by 1.5", 1.5, expect="fail")
    assert _holds(far, n, f"{title}, from a far start")
    assert _holds(replace(far, share_of_shift=0.5), n, f"{title}, from there with half the shift", expect="fail")


@pytest.mark.parametrize(
    ("case", "bound"), sampled(itertools.product(["ou", "well"], FORMS), ("well", "A"), ("ou", "B"), ("ou", "C"))
)
def test_a_lipschitz_drift(case: str, bound: str) -> None:
    """Bounds A to C hold for the mean of cos on OU and in a double well, with sup-norms from a grid."""
    well = oracles.gibbs_mean(np.cos, oracles.lipschitz_well, 2.0)
    name, model, limit = ("OU", OU, math.exp(-0.5)) if case == "ou" else ("a double well", LIPSCHITZ_WELL, well)
    interval, n = ErgodicInterval(model, "cos(x)", bound=bound, steps=Steps(0.1, 1 / 3), paths=1), 4000
    title = f"The error of the mean of cos in {name} stays within tail bound {bound} ({FORMS[bound]})"
    assert _holds(Excess(interval, limit), n, title)
    control = f"{title}, with a quarter of its shift and spread"
    assert _holds(Excess(interval, limit, share_of_shift=0.25), n, control, 4, expect="fail")


def test_an_unbounded_diffusion() -> None:
    """Bound B holds where the error has a power tail, since its spread grows with the noise that the path has met."""
    norms, steps, n = SupNorms(phi=LINEAR, mean_square=2.0), Steps(0.2, 1 / 3), 1000
    excess = Excess(ErgodicInterval(UNBOUNDED_NOISE, "x", bound="B", norms=norms, steps=steps, paths=1), 0.0)
    thresholds = [math.sqrt(2 * math.log(2 / tail)) for tail in (0.3, 0.1, 0.01, 1e-3, 2e-4)]
    title = "With unbounded noise, the error stays within a tail bound whose spread is"
    assert _holds(excess, n, f"{title} taken from the path", thresholds=thresholds)
    fixed = replace(excess, fixed_spread=math.sqrt(2.0 / oracles.time(steps.first, steps.exponent, n)))
    assert _holds(fixed, n, f"{title} fixed at its long-run value", thresholds=thresholds, expect="fail")
