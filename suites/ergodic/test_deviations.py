"""The four deviation theorems, tail against bound, with constants that are fixed before any path is drawn."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest

from esseen import Study, checks, profile
from esseen.kernels.ergodic import Correction, DeviationBound, ErgodicMean, Steps
from esseen.suites.ergodic import oracles
from esseen.suites.ergodic.problems import (
    CIRCLE,
    CIRCLE_BIAS,
    CIRCLE_NORMS,
    OU,
    OUR_CONSTANTS,
    Scaled,
    ou_identity_norms,
)

START = math.pi / 2
WITHIN = "The error of the time average stays within"
FIRST = r"\(P(|Z| \geq a) \leq 2 C_n \exp(-c_n a^2 / (2 \|\sigma\|_\infty^2 \|\nabla\varphi\|_\infty^2))\)"
SECOND = r"\(P(|Z| \geq \delta + a) \leq 2 \exp(-\Phi_n(a) / (2\, \nu(|\sigma|^2) \|\nabla\varphi\|_\infty^2))\)"


def _holds(
    study: Study, bound: Callable[[float], float], title: str, statement: str = "", result: str = "", **options: Any
) -> bool:
    source = f"{result}. {OUR_CONSTANTS}" if result else OUR_CONSTANTS
    return bool(checks.deviation(study, bound, title=title, statement=statement, source=source, **options))


def _too_tight(study: Study, bound: Callable[[float], float], title: str) -> bool:
    """The bounds are about four times the true quantiles, so only a sixth of one is sure to be refuted."""
    return _holds(study, lambda x: bound(6 * x), f"{title}, made six times as narrow", expect="fail")


def _gaussian(variance: float, x: float) -> float:
    return 2 * math.exp(-x * x / (2 * variance))


def _size() -> int:
    return 10_000 if profile() == "thorough" else 3000


@pytest.mark.esseen_long
def test_fast_steps() -> None:
    """With fast decreasing steps, Z has Gaussian tails at every n (first and second theorems; bounds A and B)."""
    steps, n = Steps(1.0, 0.5), _size()
    study = Study.batched(Scaled(ErgodicMean(CIRCLE.model, CIRCLE.f, steps, x0=START)), [n], 0.0, reuse=True)
    a: Any = DeviationBound("A", CIRCLE_NORMS, steps).at(n)
    b: Any = DeviationBound("B", CIRCLE_NORMS, steps).at(n)
    largest, mean = (f"{WITHIN} the tail bound from the {noise} noise" for noise in ("largest", "mean square"))
    assert _holds(study, a.tail, largest, r"\(P(|Z| \geq \delta + a) \leq 2 \exp(-a^2 / (2 S^2 G^2))\).", "Bound A")
    title = f"{WITHIN} a Gaussian tail with no shift, of {1 / a.c_n:.2f} times the variance and {a.C_n:.2f} the height"
    assert _holds(study, lambda x: a.C_n * _gaussian(a.variance / a.c_n, x), title, FIRST, "The first theorem")
    assert _holds(study, b.tail, mean, SECOND, "Bound B, and so the second theorem")
    assert _too_tight(study, a.tail, largest)
    assert _too_tight(study, b.tail, mean)


def test_critical_steps() -> None:
    """At the exponent 1/3, Z less its bias has Gaussian tails (bound C)."""
    steps, n = Steps(1.0, 1 / 3), _size()
    c = DeviationBound("C", CIRCLE_NORMS, steps).at(n)
    study = Study.batched(Scaled(ErgodicMean(CIRCLE.model, CIRCLE.f, steps, x0=START)), [n], c.centre, reuse=True)
    title = "With the scheme's bias taken off, the error of the time average stays within its tail bound"
    assert _holds(
        study,
        c.tail,
        title,
        r"\(P(|Z - m_f \Gamma_n^{(2)} / \sqrt{\Gamma_n}| \geq \delta_C + a) \leq 2 \exp(-a^2 / 2V)\).",
        "Bound C",
    )
    assert _too_tight(study, c.tail, title)


def test_the_correction() -> None:
    """With the correction E_n the bounds need no shift (third and fourth theorems), and E_n fades."""
    steps, sizes = Steps(1.0, 1 / 3), [64, 256, 1024]
    correction = Correction(CIRCLE, steps, CIRCLE_BIAS, x0=START)
    martingale = Study.batched(correction.martingale, sizes[-1:], 0.0, settings=correction.describe(), reuse=True)
    left = r"P(|Z - \tilde\gamma m_f + E_n| \geq a)"
    a, b = (DeviationBound(name, CIRCLE_NORMS, steps).at(sizes[-1]) for name in "AB")
    title = "With a random correction in place of a shift, the error stays within the tail bound from the {} noise"
    third = rf"\({left} \leq 2 \exp(-a^2 / (2 S^2 G^2))\)."
    assert _holds(martingale, a.martingale_tail, title.format("largest"), third, "The third theorem")
    assert _holds(
        martingale,
        b.martingale_tail,
        title.format("mean square"),
        rf"\({left} \leq 2 \exp(-\Phi_n(a) / (2\, \nu(|\sigma|^2) G^2))\).",
        "The fourth theorem",
    )
    assert _too_tight(martingale, a.martingale_tail, title.format("largest"))

    title = "The random correction of the error tends to 0"
    assert checks.consistency(Study.batched(correction, sizes, 0.0), title=title, source=OUR_CONSTANTS)
    for exponent, expect in [(1 / 3, "pass"), (0.0, "fail")]:
        # Off the critical exponent, the same E_n grows without bound.
        subject = Correction(CIRCLE, Steps(1.0, exponent), CIRCLE_BIAS, x0=START)
        study = Study.batched(partial(_exp_square, subject), sizes, settings=subject.describe(), reuse=True)
        for n in sizes if exponent else sizes[-1:]:
            assert checks.mean(
                study,
                at_most=1.2,
                at=n,
                expect=expect,
                title=f"The random correction has light tails after {n} {'decreasing' if exponent else 'equal'} steps",
                statement=r"Square-exponential tightness: \(\sup_n E \exp(\lambda E_n^2) < \infty\).",
                source=OUR_CONSTANTS,
            )


def _exp_square(correction: Correction, rng: np.random.Generator, count: int, sizes: Any) -> Any:
    return np.exp(correction(rng, count, sizes) ** 2)


def test_contracting_drift() -> None:
    """Bound D is tight for the mean of the OU process: half its variance is refuted."""
    steps, n = Steps(0.5, 0.5), 1000
    d = DeviationBound("D", ou_identity_norms(0.0), steps).at(n)
    study = Study.batched(Scaled(ErgodicMean(OU, "x", steps)), [n], 0.0, reuse=True)
    title = f"{WITHIN} the tail bound for a contracting drift"
    assert _holds(study, d.tail, title, r"\(P(|Z| \geq \delta + a) \leq 2 \exp(-a^2 / 2V)\).", "Bound D")
    assert _holds(study, d.martingale_tail, f"{title}, without its shift where there is no bias")
    assert _holds(study, partial(_gaussian, d.variance / 2), f"{title}, with half its variance", expect="fail")
    title = f"The variance {d.variance:.4f} in the bound for a contracting drift is that of the scaled error of OU"
    assert checks.variance(study, d.variance, title=title, source=OUR_CONSTANTS)


def test_the_noise_needs_gaussian_concentration() -> None:
    """A finite fourth moment of the noise, which the slides assume, is not enough."""
    steps, n = Steps(0.5, 0.5), 20
    d = DeviationBound("D", ou_identity_norms(0.0), steps).at(n)
    far = math.sqrt(2 * d.variance * math.log(2 / 1e-5))
    for noise, expect in [("gaussian", "pass"), ("student", "fail")]:
        study = Study.batched(Scaled(ErgodicMean(OU, "x", steps, noise=noise)), [n], 0.0, block=2**14)
        title = f"{WITHIN} a Gaussian tail bound far out, with {noise.title()} noise"
        assert _holds(study, d.martingale_tail, title, thresholds=[far], max_replicates=2**23, expect=expect)


LIMIT_CASES = {
    "large-steps": (ErgodicMean(OU, "cos(x)", Steps(3.0, 0.35)), math.exp(-0.5), 2 * 0.54571**2, 2.0),
    "mean-square": (ErgodicMean(CIRCLE.model, CIRCLE.f, Steps(8.0, 0.35), x0=START), 0.0, 0.6, 2.0),
    "far-start": (ErgodicMean(OU, "x", Steps(0.5, 0.5), x0=20.0), 0.0, 2.0, 3.841),
}
LIMIT_SETTINGS = {"large-steps": "large steps", "mean-square": "large steps on a circle", "far-start": "a far start"}


@pytest.mark.parametrize("case", LIMIT_CASES)
def test_the_limit_bound_is_false(case: str) -> None:
    """The limits c_n = C_n = 1 cannot stand in for the constants at a finite n."""
    mean, limit, variance, threshold = LIMIT_CASES[case]
    study = Study.batched(Scaled(mean, limit), [1000 if case == "far-start" else 10_000], 0.0, reuse=True)
    title = f"The tail bound for endless runs already holds for a finite one, with {LIMIT_SETTINGS[case]}"
    assert _holds(study, partial(_gaussian, variance), title, thresholds=[threshold], expect="fail")
    if case == "far-start":
        bound = DeviationBound("D", ou_identity_norms(20.0), mean.steps).at(1000)
        assert _holds(study, bound.tail, f"{WITHIN} a tail bound that allows for the far start", result="Bound D")


@pytest.mark.parametrize("noise", oracles.CHARACTERISTIC)
def test_the_remainder_constant_is_sharp(noise: str) -> None:
    """On the circle, the remainder of one step comes within 1% of K times the step squared, and never exceeds it."""
    step, x = 0.01, np.linspace(0, math.pi, 1001)
    a = 1 + 0.8 * np.cos(x)
    remainder = np.abs(np.cos(x) * (oracles.CHARACTERISTIC[noise](np.sqrt(step * a)) - 1 + step * a / 2)).max()
    one_step = DeviationBound("A", CIRCLE_NORMS, Steps(step), noise=noise).at(1)
    allowed = one_step.delta * math.sqrt(step) - CIRCLE_NORMS.phi.oscillation
    for share, expect in [(1.0, "pass"), (0.99, "fail")]:
        title = f"The worst error of one step is {0.99 * share:.0%} to {share:.0%} of what the tail bounds allow for it"
        assert checks.close(
            remainder / (share * allowed), 0.995, 0.005, expect=expect, title=title, source=OUR_CONSTANTS
        )
