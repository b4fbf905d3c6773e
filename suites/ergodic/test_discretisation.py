"""The bias m_f of the scheme, which depends on the law of the noise."""

import math
from typing import Any

import numpy as np
import pytest

from esseen import Study, checks
from esseen.kernels.ergodic import ErgodicMean, InvariantLaw, Steps
from esseen.suites.ergodic import oracles
from esseen.suites.ergodic.problems import OU, PAPER, PLANE

TALAY = f"Talay, as stated by {PAPER}"
COSINE_MEAN = math.exp(-0.5)
COSINE_BIAS = {"gaussian": -COSINE_MEAN / 4, "rademacher": -COSINE_MEAN / 3}
OTHER = {"gaussian": "rademacher", "rademacher": "gaussian"}


@pytest.mark.parametrize("noise", OTHER)
@pytest.mark.parametrize(("first", "exponent"), [(0.5, 1 / 3), (0.1, 0.0)], ids=["critical", "constant"])
def test_bias_depends_on_the_noise(first: float, exponent: float, noise: str) -> None:
    """The mean of cos along the OU scheme has the bias of its own noise, and not that of the other."""
    n, mean = 2000, ErgodicMean(OU, "cos(x)", Steps(first, exponent), noise=noise)
    for law, expect in [(noise, "pass"), (OTHER[noise], "fail")]:
        study = Study.batched(mean, [n], oracles.ou_cosine(first, exponent, n, law))
        title = f"Under {noise.title()} noise, the time average of cos has the exact mean for {law.title()} noise"
        assert checks.bias(study, expect=expect, title=title)


def test_the_bias_constant() -> None:
    """m_f from the Poisson solver is the closed form, and is what a small constant step costs."""
    solution = InvariantLaw(OU).solve("cos(x)")
    statement = r"\(m_f = \nu(b^2 \varphi''/2 + a b\, \varphi^{(3)}/2 + \kappa\, a^2 \varphi^{(4)}/24)\), "
    statement += r"with \(\kappa = E U^4\)."
    biases = [solution.bias(noise) for noise in COSINE_BIAS]
    assert checks.close(
        biases,
        list(COSINE_BIAS.values()),
        1e-9,
        title="Quadrature gives the known bias per unit of step, for both noises",
        statement=statement,
    )
    stationary_variance = 2 / (2 - 1e-6)
    slope = (math.exp(-stationary_variance / 2) - COSINE_MEAN) / 1e-6
    assert checks.close(
        biases[0],
        slope,
        1e-6,
        title="The bias per unit of step is the slope of the scheme's long-run mean in the step",
        source=TALAY,
    )


def test_first_order_in_the_step() -> None:
    """At a constant step the long-run mean is off by a multiple of the step."""
    horizon, rates = 100, [5, 20]
    schemes = [
        ErgodicMean(OU, "cos(x)", Steps(1 / rate), x0=lambda rng, count: rng.standard_normal(count)) for rate in rates
    ]

    def means(rng: np.random.Generator, count: int, sizes: Any) -> Any:
        return np.hstack([scheme(rng, count, [horizon * rate]) for scheme, rate in zip(schemes, sizes, strict=True)])

    study = Study.batched(
        means, rates, COSINE_MEAN, settings={"size": "steps for each unit of time", "time": horizon}, reuse=True
    )
    statement, reason = (
        r"\(\nu^\gamma(f) - \nu(f) = \gamma\, m_f + O(\gamma^2)\).",
        "The default, plus the 0.05 that the second order adds.",
    )
    for order, expect in [(1, "pass"), (2, "fail")]:
        assert checks.order(
            study,
            order,
            "weak",
            tolerance=0.15,
            expect=expect,
            title=f"The bias of the long-run mean falls as the {'step' if order == 1 else 'square of the step'}",
            statement=statement,
            source=TALAY,
            reason=reason,
        )


@pytest.mark.parametrize("noise", OTHER)
def test_two_dimensions(noise: str) -> None:
    """In the plane, with correlated noise, the bias at a constant step is the exact one."""
    step = 0.05
    mean = ErgodicMean(PLANE.model, PLANE.f, Steps(step), noise=noise, burn_in=200)
    study = Study.batched(mean, [3200], oracles.plane_bias(step, noise))
    assert checks.bias(
        study,
        title=f"In the plane, the long-run mean is off by {oracles.plane_bias(step, noise) / step:.3f} times the step",
        source=TALAY,
    )
    if noise == "rademacher":
        assert checks.bias(
            Study.batched(mean, [3200], -1.806 * step),
            expect="fail",
            title="In the plane, the bias depends on the fourth moment of the noise as it does in one dimension",
        )
